"""Small ONNX models, from ONNX's own text form."""

import onnx


def save_onnx(path, body, signature="(float[N, 6] x) => (float[N, ?] y)", **arrays):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 20]> model {signature} {{ {body} }}'
    )
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in arrays.items() if name in body
    )
    onnx.save(model, path)
    return path
