# The API server, kubelet and kubectl; k8s-up looks for them here too.
conda_install kubernetes-1.34.3 kubernetes-{server,node,client}=1.34.3
