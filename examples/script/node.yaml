# One file describes a node: each plugin reads the document of its own kind.
kind: NodePrep
networkPlugin: calico
registryMirrors: [https://mirror.example.com]
logOpts: {max-size: 50m, max-file: "5"}
---
kind: EtcdProxy
endpoints: [192.0.2.11, 192.0.2.12, 192.0.2.13]
---
kind: CalicoPeer
# Calico must know the node. Where no DaemonSet runs calico-node, add nodeImage: calico/node:v3.32.1
peers:
  - {ip: 192.0.2.1, as: 64600}
