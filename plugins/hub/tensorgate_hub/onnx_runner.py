"""The worker half for a repository's ONNX file."""

from __future__ import annotations

from dataclasses import replace

from tensorgate.runner import LoadError, ModelSource
from tensorgate_hub.files import best_graphs, graphs_among, names_in
from tensorgate_onnx.runner import OnnxRunner


class HubOnnxRunner(OnnxRunner):
    def __init__(self, source: ModelSource) -> None:
        names = names_in(source.path)
        if len(best := best_graphs(names)) != 1:
            found = f"several models ({', '.join(best)}); give one as the path" if best else "no ONNX file"
            raise LoadError(f"{source.path} holds {found}", ["path"])
        options = {key: value for key, value in source.options.items() if key != "task"}
        super().__init__(replace(source, path=source.path / best[0], options=options))
        is_choice = len(graphs_among(names)) > 1 or best[0].endswith("model.onnx")
        self.notes = [f"it runs {best[0]}" + ", the repository's ONNX file in full precision" * is_choice]
