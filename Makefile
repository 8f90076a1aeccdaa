PLUGINS := $(notdir $(wildcard cmd/kubectl-*))
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PREFIX  ?= /usr/local
PKGS    ?= ./...
BENCH   ?= .

# grpcnotrace keeps text/template out of the binaries; with it in, the linker
# drops no method and each grows by 11 to 21 MB.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath -tags=grpcnotrace
LDFLAGS := -s -w -X github.com/nodeprep/nodeprep/pkg/internal/cli.version=$(VERSION)

.PHONY: build install demo test lint bench clean

build:
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

install: build
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 $(addprefix bin/,$(PLUGINS)) '$(DESTDIR)$(PREFIX)/bin/'

demo: build
	examples/demo/run

test: build
	test/lab/setup
	go test -count=1 -timeout 22m $(PKGS)
	@test/lab/setup skipped

lint:
	go build ./...
	go vet ./...
	"$$(test/lab/setup golangci-lint)" run

bench: build
	test/lab/setup
	go test -p 1 -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 60m ./test/...

clean:
	rm -rf bin dist
