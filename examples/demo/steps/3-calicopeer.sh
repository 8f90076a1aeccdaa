# A copy has no datastore, so render shows what apply would write there.
peers=(--node-name worker-1 --peer 192.0.2.1=64600)
show 0 calicopeer render "${peers[@]}"
show 0 calicopeer render "${peers[@]}" --dialect 0
