# `make dist` adds the version and the platforms, and writes dist/calicopeer.yaml.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: calicopeer
spec:
  shortDescription: Peer Calico nodes with their BGP routers
  description: |
    Manages BGP peers, AS numbers, route reflectors and IP pools, with any
    generation of Calico. Each change is shown as a diff, verified, and undone
    if it fails.
  caveats: |
    To change this machine, run it as root. sudo does not search krew's folder:
      sudo env "PATH=$PATH" kubectl calicopeer apply ...
    To change nodes through the cluster, give --nodes, -l or --all-nodes.

    For tab completion, kubectl needs kubectl_complete-calicopeer on PATH:
      shim="${KREW_ROOT:-$HOME/.krew}/bin/kubectl_complete-calicopeer"
      kubectl calicopeer completion kubectl > "$shim" && chmod +x "$shim"
