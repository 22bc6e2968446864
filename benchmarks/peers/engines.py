"""A model's engine, as a function from its input arrays to its first output."""

import runpy
import sys
from pathlib import Path

from settings import SETTINGS


def load_engine(path):
    if converted := SETTINGS.converted.get(path):
        return {"onnxruntime": onnxruntime_engine, "openvino": openvino_engine}[converted[0]](
            Path(converted[1])
        )
    return oneflow_engine(path) if SETTINGS.weights else paddle_engine(Path(path))


def paddle_engine(folder):
    from paddle import inference

    (params,) = folder.glob("*.pdiparams")
    program = next(file for suffix in (".json", ".pdmodel") if (file := params.with_suffix(suffix)).exists())
    config = inference.Config(str(program), str(params))
    config.disable_glog_info()
    if SETTINGS.tuned:
        config.set_cpu_math_library_num_threads(SETTINGS.threads)
        if SETTINGS.workload == "housing":
            config.disable_onednn()
        if program.suffix == ".pdmodel":
            config.enable_memory_optim()
    predictor = inference.create_predictor(config)
    feeds = list(map(predictor.get_input_handle, predictor.get_input_names()))
    fetch = predictor.get_output_handle(predictor.get_output_names()[0])

    def run(*batches):
        for feed, batch in zip(feeds, batches, strict=True):
            feed.copy_from_cpu(batch)
        predictor.run()
        return fetch.copy_to_cpu()

    return run


def oneflow_engine(script):
    import oneflow as flow
    from safetensors.numpy import load_file

    if SETTINGS.tuned:
        flow.set_num_threads(SETTINGS.threads)
    model = runpy.run_path(script)["build"]().eval()
    model.load_state_dict(load_file(SETTINGS.weights))

    def run(batch):
        with flow.no_grad():
            return model(flow.from_numpy(batch)).numpy()

    return run


def onnxruntime_engine(folder):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = SETTINGS.threads
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    names = [port.name for port in session.get_inputs()]
    return lambda *batches: session.run(None, dict(zip(names, batches, strict=True)))[0]


def openvino_engine(folder):
    sys.modules.update(dict.fromkeys(("openvino_telemetry", "openvino.tools.ovc")))
    import openvino

    file = next(file for file in folder.iterdir() if file.suffix in (".onnx", ".pdmodel"))
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": SETTINGS.threads,
        "ENABLE_CPU_PINNING": False,
    }
    request = openvino.Core().compile_model(file, "CPU", settings).create_infer_request()
    return lambda *batches: request.infer(list(batches), share_inputs=True, share_outputs=True)[0]
