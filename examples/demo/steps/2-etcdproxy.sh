members=(--endpoints 192.0.2.11,192.0.2.12,192.0.2.13)
show 0 etcdproxy endpoints "${members[@]}" --multiaccess -o env
show 0 etcdproxy apply "${members[@]}" --consumer flannel
show 0 etcdproxy diff
