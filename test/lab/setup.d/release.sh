# What packs, checks and installs a release. Our build flags let these share the compiled standard library.
go_install() { GOBIN=$LAB_CACHE/$1 CGO_ENABLED=0 GOFLAGS=-trimpath go install -ldflags '-s -w' "${@:2}" >&2; }

nfpm=$(sed -n 's/^NFPM *?= go run //p' "$here/../../Makefile")
go version -m "$LAB_CACHE/nfpm/nfpm" 2>/dev/null | grep -F "	${nfpm#*@}	" >/dev/null || go_install nfpm "$nfpm"
[[ -x $LAB_CACHE/krew-0.4.3/krew && -x $LAB_CACHE/krew-0.4.3/validate-krew-manifest ]] ||
  go_install krew-0.4.3 sigs.k8s.io/krew/cmd/{krew,validate-krew-manifest}@v0.4.3
conda_install actionlint-1.7.12 actionlint=1.7.12
apt_install bash-completion mandoc rpm
