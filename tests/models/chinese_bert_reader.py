"""Runs Paddle Serving's own reader on the JSON list of texts on stdin: `... PACKAGES_FOLDER VOCAB`."""

import importlib
import json
import sys
import types

folder, vocab = sys.argv[1:]
sys.path.insert(0, folder)
for name in ("paddle_serving_app", "paddle_serving_app.reader"):  # their own __init__ imports far more
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [f"{folder}/{name.replace('.', '/')}"]
sys.modules["sentencepiece"] = types.ModuleType("sentencepiece")  # imported, and not used by this reader
module = importlib.import_module("paddle_serving_app.reader.chinese_bert_reader")
reader = module.ChineseBertReader({"vocab_file": vocab, "max_seq_len": 20})
print(json.dumps([reader.process(text) for text in json.load(sys.stdin)]))
