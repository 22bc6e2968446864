"""What version 2 says about the server and its models, for REST and gRPC alike."""

import importlib.metadata
from typing import Any

from tensorgate.errors import Unavailable
from tensorgate.formats.v2_tensors import DATATYPES
from tensorgate.interface.description import InputDescription
from tensorgate.runtime.gateway import Gateway
from tensorgate.runtime.stats import ModelStats
from tensorgate.tensors.spec import TensorSpec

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


def index(gateway: Gateway, only_ready: bool = False) -> list[Json]:
    return [
        {
            "name": name,
            "version": (status := endpoint.status()).version or "1",
            "state": "READY" if endpoint.ready else "UNAVAILABLE",
            "reason": "" if endpoint.ready else status.error or status.state,
        }
        for name, endpoint in gateway.endpoints.items()
        if endpoint.ready or not only_ready
    ]


def model(gateway: Gateway, name: str, version: str | None = None) -> Json:
    status = gateway.find(name, version).status()
    if status.contract is None:
        raise Unavailable(f"model '{name}' is {status.state}, so its tensors are not known")
    return {
        "name": name,
        "versions": status.versions or ["1"],
        "platform": status.backend or status.kind,
        "inputs": [_input(*entry) for entry in status.contract.inputs.items()],
        "outputs": [_tensor(*entry) for entry in status.contract.outputs.items()],
    }


def _input(name: str, entry: InputDescription) -> Json:
    if entry.kind == "tensor":
        return _tensor(name, entry.tensor)
    return {"name": name, "datatype": "BYTES", "shape": [-1, 2 if entry.pairs else 1]}


def _tensor(name: str, spec: TensorSpec) -> Json:
    shape = [dim if isinstance(dim, int) else -1 for dim in spec.shape]
    return {"name": name, "datatype": DATATYPES[spec.dtype], "shape": shape}


def config(gateway: Gateway, name: str, version: str | None = None) -> Json:
    found = model(gateway, name, version)
    contract = gateway.find(name, version).status().contract
    specs = (
        [
            *(entry.tensor for entry in contract.inputs.values() if entry.kind == "tensor"),
            *contract.outputs.values(),
        ]
        if contract
        else []
    )
    batched = all(spec.batched for spec in specs)

    def tensors(side: str) -> list[Json]:
        return [
            {
                "name": t["name"],
                "data_type": f"TYPE_{t['datatype'].replace('BYTES', 'STRING')}",
                "dims": t["shape"][batched:],
            }
            for t in found[side]
        ]

    return {
        "name": name,
        "platform": found["platform"],
        "backend": found["platform"],
        "max_batch_size": _MAX_BATCH_SIZE * batched,
        "input": tensors("inputs"),
        "output": tensors("outputs"),
    }


def statistics(gateway: Gateway, name: str | None = None, version: str | None = None) -> Json:
    listed = []
    for endpoint in [gateway.find(name, version)] if name else gateway.endpoints.values():
        status = endpoint.status()
        stats = status.running.statistics if status.running else ModelStats()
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
                "version": status.version or "1",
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
