"""What each of the gateway's heuristics gains, by switching it off and on under varied traffic.

`python -m benchmarks.mechanisms` prints the table. The switch is thrown inside one running gateway,
many times a second, so that a noisy machine slows both sides alike.
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from statistics import median

import numpy as np
from PIL import Image

from benchmarks import protocols, servers, workloads
from tensorgate import tuning

ORDER = workloads.FOLDER / "switch.json"
# The number that switches it off, and the workloads on which it may matter, with their clients.
MECHANISMS = {
    "Busy waiting for a lone client": ({"BUSY_WAIT_SECONDS": 0}, [("housing", 1), ("digits", 1)]),
    "Sending a worker its next batch early": ({"PREFETCH_RUNS": 0}, [("digits", 16), ("digits", 64)]),
    "Holding gRPC calls to batch them": ({"COALESCE_BYTES": -1}, [("housing", 8), ("housing", 64)]),
    "Newest first, where clients give up": ({"IMPATIENT_RUNS": 0}, [("photo", 400)]),
}
SCRIPT = """
local requests, at = {{}}, 0
function init()
  for n = 1, {count} do
    local file = io.open("{folder}/" .. n, "rb")
    requests[n] = wrk.format("POST", nil, {{{headers}}}, file:read("*a"))
    file:close()
  end
end
function request() at = at % {count} + 1 return requests[at] end
"""


def varied_bodies(workload):
    rng = np.random.default_rng(0)
    if workload.form == "jpeg":
        photo = Image.open(workloads.models()[0] / "chelsea.png")
        return [workloads.jpeg(photo.resize((side, side * 3 // 4))) for side in range(480, 1600, 28)]
    shapes = [(rng.choice([1, 3], p=[0.9, 0.1]), *workload.value.shape[1:]) for _ in range(200)]
    return [json.dumps({"inputs": rng.random(shape).round(4).tolist()}).encode() for shape in shapes]


def load_command(server, workload, clients, is_grpc):
    (folder := workloads.FOLDER / "varied").mkdir(exist_ok=True)
    if is_grpc:  # h2load sends one body
        raw, tensor = (
            np.float32(workload.value).tobytes(),
            {"name": "x", "datatype": "FP32", "shape": (1, 13)},
        )
        message = protocols.V2.new(
            "ModelInferRequest", model_name="model", inputs=[tensor], raw_input_contents=[raw]
        )
        (folder / "grpc").write_bytes(
            b"\0" + message.ByteSize().to_bytes(4, "big") + message.SerializeToString()
        )
        headers = ["-H", "content-type: application/grpc", "-H", "te: trailers"]
        url = f"http://127.0.0.1:{server.grpc_port}{protocols.INFER}"
        return ["h2load", "-c4", f"-m{clients // 4}", "-D600", "-d", folder / "grpc", *headers, url]
    for count, body in enumerate(varied_bodies(workload), 1):
        (folder / str(count)).write_bytes(body)
    headers = '["Tensorgate-Deadline"] = "300ms"' * (workload.form == "jpeg")
    (folder / "post.lua").write_text(SCRIPT.format(count=count, folder=folder, headers=headers))
    return ["wrk", "-t1", f"-c{clients}", "-d600s", "-s", folder / "post.lua", server.url]


def measure():
    print("| Mechanism | Workload | Clients | Answers a second, on | Off | Ratio |")
    print("| --- | --- | --: | --: | --: | --: |")
    for title, (off, cases) in MECHANISMS.items():
        for name, clients in cases:
            workload, entrant = (
                workloads.prepare(name),
                servers.Entrant("tensorgate", module=__spec__.name, grpc=True),
            )
            with servers.start(entrant, workload) as server:
                load = subprocess.Popen(
                    load_command(server, workload, clients, "gRPC" in title), stdout=subprocess.DEVNULL
                )
                # A queue takes longer than a deadline to fill or drain.
                time.sleep(8 if name == "photo" else 2)
                ORDER.with_suffix(".new").write_text(
                    json.dumps([off, *((2, 3) if name == "photo" else (0.06, 80))])
                )
                ORDER.with_suffix(".new").rename(ORDER)
                while not (result := ORDER.with_suffix(".rates")).exists():
                    time.sleep(0.2)
                load.kill()
                load.wait()
            with_it, without = map(median, zip(*json.loads(result.read_text()), strict=True))
            result.unlink()
            ratio = f"{with_it / without:.2f}x" if without else ""
            print(f"| {title} | {name} | {clients} | {with_it:,.0f} | {without:,.0f} | {ratio} |", flush=True)


async def obey(gateway):
    """Waits for an order, and then times the gateway that it runs in."""

    async def rate(numbers, seconds):
        def answered():
            return sum(len(m.answered) + m.statuses[200] for m in gateway.observer.meters.all.values())

        vars(tuning).update(numbers)
        await asyncio.sleep(seconds / 4)
        before, started = answered(), time.perf_counter()
        await asyncio.sleep(seconds * 3 / 4)
        return (answered() - before) / (time.perf_counter() - started)

    while not ORDER.exists():
        await asyncio.sleep(0.1)
    off, seconds, pairs = json.loads(ORDER.read_text())
    on = {name: getattr(tuning, name) for name in off}
    ORDER.write_text(json.dumps([(await rate(on, seconds), await rate(off, seconds)) for _ in range(pairs)]))
    os.rename(ORDER, ORDER.with_suffix(".rates"))


if __name__ == "__main__" and not sys.argv[1:]:
    measure()
elif __name__ == "__main__":  # a gateway with the switch in it
    from tensorgate.cli import main
    from tensorgate.runtime.gateway import Gateway

    load = Gateway.load
    Gateway.load = lambda self: (self.tasks.start(obey(self)), load(self))[1]
    main(sys.argv[1:])
