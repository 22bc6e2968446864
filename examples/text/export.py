"""Loads the weights of sentence-transformers/all-MiniLM-L6-v2 into a Paddle network, and exports it.

It runs beside Paddle: `export.py FOLDER SAFETENSORS`.
"""

import sys

import paddle
from paddle import nn
from safetensors.numpy import load_file

WIDTH, HEADS, LAYERS, EPSILON = 384, 12, 6, 1e-12
LAYER_NAMES = {
    "self_attn.q_proj": "attention.self.query",
    "self_attn.k_proj": "attention.self.key",
    "self_attn.v_proj": "attention.self.value",
    "self_attn.out_proj": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "linear1": "intermediate.dense",
    "linear2": "output.dense",
    "norm2": "output.LayerNorm",
}


class Bert(nn.Layer):
    def __init__(self):
        super().__init__()
        self.word_embeddings = nn.Embedding(30522, WIDTH)
        self.position_embeddings = nn.Embedding(512, WIDTH)
        self.token_type_embeddings = nn.Embedding(2, WIDTH)
        self.LayerNorm = nn.LayerNorm(WIDTH, EPSILON)
        self.layers = nn.LayerList(
            nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, 0, "gelu", layer_norm_eps=EPSILON)
            for _ in range(LAYERS)
        )

    def forward(self, input_ids, position_ids, token_type_ids, attention_mask):
        x = self.word_embeddings(input_ids) + self.position_embeddings(position_ids)
        x = self.LayerNorm(x + self.token_type_embeddings(token_type_ids))
        bias = (attention_mask.astype("float32").unsqueeze([1, 2]) - 1) * 1e9
        for layer in self.layers:
            x = layer(x, bias)
        return x


def published(name):
    if not name.startswith("layers."):
        return weights[f"embeddings.{name}"]
    _, index, *part, kind = name.split(".")
    return weights[f"encoder.layer.{index}.{LAYER_NAMES['.'.join(part)]}.{kind}"].T.copy()


weights = load_file(sys.argv[2])
model = Bert()
model.set_state_dict({name: published(name) for name in model.state_dict()})
model.eval()
names = ("input_ids", "position_ids", "token_type_ids", "attention_mask")
paddle.jit.save(
    model, f"{sys.argv[1]}/model", [paddle.static.InputSpec([None, None], "int64", name) for name in names]
)
