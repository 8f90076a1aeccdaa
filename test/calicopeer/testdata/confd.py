"""Keeps BIRD's configuration in step with the BGPPeers, as calico-node does. Arguments: API group, node, address."""
import json
import subprocess
import sys
import time

group, node, address = sys.argv[1:]
SOCKET, FILE = "/var/run/calico/bird.ctl", "/run/bird.conf"


def get(path):
    return json.loads(subprocess.check_output(["api", "GET", path]))


def configuration():
    local_as = get("/api/v1/nodes/" + node)["metadata"]["annotations"].get("projectcalico.org/ASNumber", "64512")
    text = f"router id {address};\nprotocol device {{}}\n"
    for peer in (item["spec"] for item in get(f"/apis/{group}/bgppeers")["items"]):
        if peer.get("node", node) == node:
            name = ("Node_" if "node" in peer else "Global_") + peer["peerIP"].replace(".", "_")
            password = 'password "unknown to the router";' if "password" in peer else ""
            text += f"""protocol bgp {name} {{ local as {local_as}; neighbor {peer["peerIP"]} as {peer["asNumber"]}; {password}
  connect delay time 1; connect retry time 1; error wait time 1, 1; ipv4 {{ import all; export none; }}; }}\n"""
    return text


loaded = None
while True:
    if (text := configuration()) != loaded:
        with open(FILE, "w") as out:
            out.write(text)
        subprocess.check_call(["birdc", "-s", SOCKET, "configure"] if loaded else ["bird", "-s", SOCKET, "-c", FILE])
        loaded = text
    time.sleep(0.3)
