# `make dist` adds the version and the platforms, and writes dist/etcdproxy.yaml.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: etcdproxy
spec:
  shortDescription: Give each node one local address for etcd
  description: |
    Installs a local proxy for etcd that keeps working whichever member fails,
    and points the API server, Calico or flannel at it. Each change is shown
    as a diff, verified, and undone if it fails.
  caveats: |
    To change this machine, run it as root. sudo does not search krew's folder:
      sudo env "PATH=$PATH" kubectl etcdproxy apply ...
    To change nodes through the cluster, give --nodes, -l or --all-nodes.

    For tab completion, kubectl needs kubectl_complete-etcdproxy on PATH:
      shim="${KREW_ROOT:-$HOME/.krew}/bin/kubectl_complete-etcdproxy"
      kubectl etcdproxy completion kubectl > "$shim" && chmod +x "$shim"
