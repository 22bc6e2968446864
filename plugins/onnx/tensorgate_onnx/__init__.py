"""The ONNX Runtime backend, which is also the engine `onnxruntime`."""
