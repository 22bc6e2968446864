"""The messages of protocol version 2 over gRPC, and its infer request."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensorgate.contract.request import Request, Value
from tensorgate.errors import BadRequest
from tensorgate.formats.json_values import VALUE_OPTIONS, read_shape, read_value
from tensorgate.formats.large_protobuf import numbers_of
from tensorgate.formats.protobuf import Package
from tensorgate.formats.v2 import class_count, named_values, read_raw
from tensorgate.formats.v2_tensors import DATATYPES, dtype_of
from tensorgate.interface.interface import Interface
from tensorgate.limits import MAX_AXES

_NAMED = "string name 1, string version 2"
_PARAMETERS = "InferParameter{} parameters"
_REPOSITORY = "string repository_name 1, string model_name 2"
_UNARY = """ServerLive ServerReady ModelReady ServerMetadata ModelMetadata ModelInfer ModelConfig
    ModelStatistics RepositoryIndex RepositoryModelLoad RepositoryModelUnload"""

MESSAGES = Package(
    "inference",
    {
        **dict.fromkeys(("ServerLiveRequest", "ServerReadyRequest", "ServerMetadataRequest"), ""),
        **dict.fromkeys(("ModelReadyRequest", "ModelMetadataRequest"), _NAMED),
        **dict.fromkeys(("ModelConfigRequest", "ModelStatisticsRequest"), _NAMED),
        **dict.fromkeys(("ServerReadyResponse", "ModelReadyResponse"), "bool ready 1"),
        **dict.fromkeys(
            ("RepositoryModelLoadRequest", "RepositoryModelUnloadRequest"), f"{_REPOSITORY}, {_PARAMETERS} 3"
        ),
        **dict.fromkeys(("RepositoryModelLoadResponse", "RepositoryModelUnloadResponse"), ""),
        "ServerLiveResponse": "bool live 1",
        "ServerMetadataResponse": f"{_NAMED}, string[] extensions 3",
        "TensorMetadata": "string name 1, string datatype 2, int64[] shape 3",
        "ModelMetadataResponse": """string name 1, string[] versions 2, string platform 3,
            TensorMetadata[] inputs 4, TensorMetadata[] outputs 5""",
        "InferParameter": """bool? bool_param 1, int64? int64_param 2, string? string_param 3,
            double? double_param 4, uint64? uint64_param 5""",
        "InferTensorContents": """bool[] bool_contents 1, int32[] int_contents 2, int64[] int64_contents 3,
            uint32[] uint_contents 4, uint64[] uint64_contents 5, float[] fp32_contents 6,
            double[] fp64_contents 7, bytes[] bytes_contents 8""",
        "InferTensor": f"""string name 1, string datatype 2, int64[] shape 3, {_PARAMETERS} 4,
            InferTensorContents contents 5""",
        "InferRequestedOutputTensor": f"string name 1, {_PARAMETERS} 2",
        "ModelInferRequest": f"""string model_name 1, string model_version 2, string id 3, {_PARAMETERS} 4,
            InferTensor[] inputs 5, InferRequestedOutputTensor[] outputs 6, bytes[] raw_input_contents 7""",
        "ModelInferResponse": f"""string model_name 1, string model_version 2, string id 3, {_PARAMETERS} 4,
            InferTensor[] outputs 5, bytes[] raw_output_contents 6""",
        "ModelStreamInferResponse": "string error_message 1, ModelInferResponse infer_response 2",
        "ModelInput": "string name 1, DataType data_type 2, int64[] dims 4",
        "ModelOutput": "string name 1, DataType data_type 2, int64[] dims 3",
        "ModelConfig": """string name 1, string platform 2, int32 max_batch_size 4, ModelInput[] input 5,
            ModelOutput[] output 6, string backend 17""",
        "ModelConfigResponse": "ModelConfig config 1",
        "StatisticDuration": "uint64 count 1, uint64 ns 2",
        "InferStatistics": ", ".join(
            f"StatisticDuration {name} {number}"
            for number, name in enumerate(
                (
                    "success",
                    "fail",
                    "queue",
                    "compute_input",
                    "compute_infer",
                    "compute_output",
                    "cache_hit",
                    "cache_miss",
                ),
                1,
            )
        ),
        "ModelStatistics": f"""{_NAMED}, uint64 last_inference 3, uint64 inference_count 4,
            uint64 execution_count 5, InferStatistics inference_stats 6""",
        "ModelStatisticsResponse": "ModelStatistics[] model_stats 1",
        "RepositoryIndexRequest": "string repository_name 1, bool ready 2",
        "ModelIndex": f"{_NAMED}, string state 3, string reason 4",
        "RepositoryIndexResponse": "ModelIndex[] models 1",
    },
    enums={
        "DataType": [f"TYPE_{name.replace('BYTES', 'STRING')}" for name in ("INVALID", *DATATYPES.values())]
    },
    services={
        "GRPCInferenceService": {
            **{name: (f"{name}Request", f"{name}Response") for name in _UNARY.split()},
            "ModelStreamInfer": ("stream ModelInferRequest", "stream ModelStreamInferResponse"),
        }
    },
)


def read_infer(body: bytes, options: Mapping[str, str], interface: Interface) -> Request:
    message = MESSAGES.parse("ModelInferRequest", body)
    raws = list(message.raw_input_contents)

    def read(tensor: Any) -> Value:
        dtype, shape = dtype_of(tensor.datatype), read_shape(list(tensor.shape[: MAX_AXES + 1])) or ()
        fields = {key: value for key, value in _parameters(tensor).items() if key in VALUE_OPTIONS}
        if contents := tensor.contents.ListFields():
            field, values = contents[0]
            data = list(map(bytes, values)) if field.name == "bytes_contents" else numbers_of(field, values)
            return read_value({**fields, "data": data, "dtype": dtype, "shape": list(shape)})
        return read_value({**fields, "data": read_raw(raws.pop(0) if raws else b"", dtype, shape)})

    values = named_values(((tensor.name, tensor) for tensor in message.inputs), interface, read)
    if raws:
        raise BadRequest("`raw_input_contents` has more entries than there are inputs without `contents`")
    classes = {tensor.name: class_count(_parameters(tensor)) for tensor in message.outputs}
    return Request(values, list(classes), extras=[message.id, classes])


def _parameters(holder: Any) -> dict[str, Any]:
    return {key: value for key, entry in holder.parameters.items() for _, value in entry.ListFields()}
