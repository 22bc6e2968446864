"""mosec with MiniLM on ONNX Runtime, for OpenAI's requests."""

import base64
import os

import numpy as np
import orjson

os.environ |= {"MOSEC_LOG_LEVEL": "error", "MOSEC_TIMEOUT": "60000", "TOKENIZERS_PARALLELISM": "false"}

import mosec

FOLDER, BATCH = os.environ["MODEL"], int(os.environ["BATCH"])


class Model(mosec.Worker):
    def __init__(self):
        import onnxruntime
        from tokenizers import Tokenizer

        super().__init__()
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(f"{FOLDER}/onnx/model.onnx", settings)
        self.tokenizer = Tokenizer.from_file(f"{FOLDER}/tokenizer.json")
        self.tokenizer.enable_padding()
        self.tokenizer.enable_truncation(512)

    def deserialize(self, data):
        return orjson.loads(data)["input"]

    def forward(self, data):
        encodings = self.tokenizer.encode_batch(data if BATCH > 1 else [data])
        ids, mask = (
            np.array([each.ids for each in encodings]),
            np.array([each.attention_mask for each in encodings]),
        )
        (tokens,) = self.session.run(
            None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}
        )
        vectors = np.float32((tokens * mask[..., None]).sum(1) / mask.sum(1, keepdims=True))
        return list(vectors) if BATCH > 1 else vectors[0]

    def serialize(self, data):
        return orjson.dumps({"data": [{"index": 0, "embedding": base64.b64encode(data).decode()}]})


if __name__ == "__main__":
    server = mosec.Server()
    server.append_worker(Model, num=2, max_batch_size=BATCH, max_wait_time=1)
    server.run()
