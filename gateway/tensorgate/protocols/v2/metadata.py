"""What version 2 says about the server and its models, for REST and gRPC alike."""

import importlib.metadata
from typing import Any

from tensorgate.errors import Unavailable
from tensorgate.formats.v2_tensors import DATATYPES
from tensorgate.runtime.gateway import Gateway
from tensorgate.runtime.stats import ModelStats

Json = dict[str, Any]

_EXTENSIONS = [
    "binary_tensor_data",
    "classification",
    "model_configuration",
    "model_repository",
    "statistics",
]
# Any number of rows is served, and clients refuse to send more than this says.
_MAX_BATCH_SIZE = 2**31 - 1


def server(gateway: Gateway) -> Json:
    return {
        "name": "tensorgate",
        "version": importlib.metadata.version("tensorgate"),
        "extensions": _EXTENSIONS,
    }


def health(gateway: Gateway) -> Json:
    return {"live": True, "ready": gateway.ready}


def readiness(gateway: Gateway, name: str, version: str | None = None) -> Json:
    return {"name": name, "ready": gateway.find(name, version).ready}


def index(gateway: Gateway) -> list[Json]:
    return [
        {
            "name": name,
            "version": (facts := endpoint.describe()).get("version", "1"),
            "state": "READY" if endpoint.ready else "UNAVAILABLE",
            "reason": "" if endpoint.ready else facts.get("error", facts["state"]),
        }
        for name, endpoint in gateway.endpoints.items()
    ]


def model(gateway: Gateway, name: str, version: str | None = None) -> Json:
    facts = gateway.find(name, version).describe()
    if "inputs" not in facts:
        raise Unavailable(f"model '{name}' is {facts['state']}, so its tensors are not known")
    tensors = {side: [_tensor(*entry) for entry in facts[side].items()] for side in ("inputs", "outputs")}
    versions = facts.get("versions", ["1"])
    return {"name": name, "versions": versions, "platform": facts.get("backend", facts["kind"]), **tensors}


def _tensor(name: str, facts: Json) -> Json:
    if "dtype" not in facts:  # pictures and text
        return {"name": name, "datatype": "BYTES", "shape": [-1, 2 if facts.get("pairs") else 1]}
    shape = [dim if isinstance(dim, int) else -1 for dim in facts["shape"]]
    return {"name": name, "datatype": DATATYPES[facts["dtype"]], "shape": shape}


def config(gateway: Gateway, name: str, version: str | None = None) -> Json:
    found = model(gateway, name, version)
    batched = all(tensor["shape"][:1] == [-1] for tensor in found["inputs"] + found["outputs"])

    def tensors(side: str) -> list[Json]:
        return [
            {
                "name": t["name"],
                "data_type": f"TYPE_{t['datatype'].replace('BYTES', 'STRING')}",
                "dims": t["shape"][batched:],
            }
            for t in found[side]
        ]

    facts = {"name": name, "platform": found["platform"], "backend": found["platform"]}
    return {
        **facts,
        "max_batch_size": _MAX_BATCH_SIZE * batched,
        "input": tensors("inputs"),
        "output": tensors("outputs"),
    }


def statistics(gateway: Gateway, name: str | None = None, version: str | None = None) -> Json:
    listed = []
    for endpoint in [gateway.find(name, version)] if name else gateway.endpoints.values():
        facts = endpoint.describe()
        stats = ModelStats(**facts.get("statistics", {}))
        spans = {
            "success": (stats.requests, stats.queue_seconds + stats.compute_seconds),
            "fail": (stats.failures, 0),
            "queue": (stats.requests, stats.queue_seconds),
            "compute_infer": (stats.requests, stats.compute_seconds),
            **dict.fromkeys(("compute_input", "compute_output"), (stats.requests, 0)),
            **dict.fromkeys(("cache_hit", "cache_miss"), (0, 0)),
        }
        listed.append(
            {
                "name": endpoint.name,
                "version": facts.get("version", "1"),
                "last_inference": int(stats.last_run * 1000),
                "inference_count": stats.rows,
                "execution_count": stats.runs,
                "inference_stats": {
                    key: {"count": count, "ns": int(s * 1e9)} for key, (count, s) in spans.items()
                },
                "batch_stats": [],
            }
        )
    return {"model_stats": listed}
