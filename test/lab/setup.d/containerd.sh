# containerd 2, which Debian 12 lacks. The product's build flags let the two share compiled packages.
[[ -x $LAB_CACHE/containerd-2.4.2/bin/containerd-shim-runc-v2 ]] ||
  CGO_ENABLED=0 GOBIN=$LAB_CACHE/containerd-2.4.2/bin go install -trimpath -tags=grpcnotrace -ldflags='-s -w' \
    github.com/containerd/containerd/v2/cmd/{containerd,containerd-shim-runc-v2}@v2.4.2
