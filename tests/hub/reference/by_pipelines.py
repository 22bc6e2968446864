"""Prints what a model's own library answers. The request is JSON on the standard input."""

import json
import sys

import transformers

task, name, inputs, options = json.load(sys.stdin)
if task in ("SentenceTransformer", "CrossEncoder"):
    import sentence_transformers

    model = getattr(sentence_transformers, task)(name)
    if "save" in options:
        from sentence_transformers.sentence_transformer.modules import Pooling

        model[1] = Pooling(model.get_embedding_dimension(), options["pooling"])
        model.prompts["query"], model.default_prompt_name, model.max_seq_length = "query: ", "query", 40
        model.save(options["save"])
    found = (model.predict(inputs) if task == "CrossEncoder" else model.encode(inputs)).tolist()
else:
    pipeline = transformers.pipeline(task, name)
    found = [pipeline(each, **options) for each in inputs]
print(json.dumps(found, default=float))
