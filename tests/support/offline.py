"""Run in a network namespace: serves a config, sends it requests, and prints what happened as JSON.

With no route out a download fails at once, where a firewall would make it wait. So all are given a proxy
that never answers, and what arrives there is counted.
"""

import json
import os
import select
import socket
import subprocess
import sys
from pathlib import Path

from support.gateway import Gateway

if __name__ == "__main__":
    config, requests = Path(sys.argv[1]), json.loads(sys.argv[2])
    cache = os.environ["TENSORGATE_CACHE"]
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["mount", "--bind", "-o", "ro", cache, cache], check=True)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        environ = dict.fromkeys(("http_proxy", "https_proxy"), address) | {"no_proxy": ""}
        environ |= {name.upper(): value for name, value in environ.items()}
        with Gateway(config.parent, config, env=environ) as gateway:
            replies = {
                path: gateway.http.post(path, json={"inputs": x}).json() for path, x in requests.items()
            }
        attempted = bool(select.select([proxy], [], [], 0)[0])
    interfaces = [name for _, name in socket.if_nameindex()]
    print(json.dumps({"replies": replies, "attempted": attempted, "interfaces": interfaces}))
