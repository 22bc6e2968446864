"""The OpenVINO backend, which is also the engine `openvino`."""
