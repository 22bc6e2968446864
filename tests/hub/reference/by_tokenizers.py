"""Prints each token's id and offsets, from the last release of tokenizers that gives them."""

import json
import sys

from tokenizers import Tokenizer

file, texts = json.load(sys.stdin)
tokenizer = Tokenizer.from_file(file)
tokenizer.no_padding()
tokenizer.no_truncation()
print(
    json.dumps(
        [[found.ids, found.offsets] for found in tokenizer.encode_batch(texts, add_special_tokens=False)]
    )
)
