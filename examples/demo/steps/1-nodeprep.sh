options=(--registry-mirror https://mirror.example.com --log-opt max-size=50m)
show 1 nodeprep diff "${options[@]}"
show 0 nodeprep apply "${options[@]}"
show 0 nodeprep apply "${options[@]}"
show 0 nodeprep rollback
show 0 nodeprep history
