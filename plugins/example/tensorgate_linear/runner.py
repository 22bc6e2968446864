import numpy as np

from tensorgate.runner import ModelSource, Runner, Signature, Tensors, TensorSpec


class LinearRunner(Runner):
    def __init__(self, source: ModelSource) -> None:
        with np.load(source.path) as file:
            self.weight, self.bias = file["weight"], file["bias"]
        features, results = self.weight.shape
        self.signature = Signature(
            inputs=(TensorSpec("x", "float32", ("batch", features)),),
            outputs=(TensorSpec("y", "float32", ("batch", results)),),
        )

    def predict(self, inputs: Tensors) -> Tensors:
        return {"y": inputs["x"] @ self.weight + self.bias}
