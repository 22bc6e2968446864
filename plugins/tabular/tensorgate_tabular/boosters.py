"""The worker halves for the boosters' own files. A pickled booster is run as they are."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from tensorgate.runner import Array, LoadError, ModelSource
from tensorgate_tabular.base import TableRunner
from tensorgate_tabular.columns import study_lightgbm, study_xgboost
from tensorgate_tabular.files import model_file
from tensorgate_tabular.table import Column, Table


class XgboostRunner(TableRunner):
    def __init__(self, source: ModelSource, booster: Any = None) -> None:
        import xgboost

        _refuse_options(source)
        if booster is None:
            booster = xgboost.Booster(model_file=bytearray(model_file(source.path, "xgboost").read_bytes()))
        self._booster, self._matrix = booster, xgboost.DMatrix
        booster.set_param({"nthread": source.threads, "device": "cpu"})
        learner = json.loads(booster.save_config())["learner"]
        self._objective, self._is_linear = (
            learner["objective"]["name"],
            learner["gradient_booster"]["name"] == "gblinear",
        )
        # After early stopping, the scikit-learn classes use the best round, and a bare Booster uses them all.
        best = booster.attr("scikit_learn") and booster.attr("best_iteration")
        self._rounds = (0, int(best) + 1 if best else 0)
        names = booster.feature_names
        columns = [Column(name) for name in names or map(str, range(booster.num_features()))]
        study_xgboost(booster, columns)
        self.table = Table(columns, bool(names), False)
        self.describe(source, self.table.specs())

    def answer(self, rows: Any) -> dict[str, Any]:
        is_margin = self._objective == "multi:softmax"  # its usual answer is the label alone
        if self._is_linear:
            found = self._booster.predict(
                self._matrix(rows), output_margin=is_margin, validate_features=False
            )
        else:
            kind = "margin" if is_margin else "value"
            found = self._booster.inplace_predict(rows, self._rounds, kind, validate_features=False)
        if is_margin:
            found = np.exp(found - found.max(1, keepdims=True))
            found /= found.sum(1, keepdims=True)
        if self._objective == "binary:logistic" and found.ndim == 2:  # several labels, each on its own
            return {"label": (found > 0.5).astype(np.int64), "probabilities": found}
        return (
            _classes(found)
            if self._objective.startswith(("multi:", "binary:logistic"))
            else {"prediction": found}
        )


class LightgbmRunner(TableRunner):
    def __init__(self, source: ModelSource, booster: Any = None) -> None:
        import lightgbm

        _refuse_options(source)
        if booster is None:  # the library itself aborts on a file with CRLF
            text = model_file(source.path, "lightgbm").read_text("utf-8-sig")
            if "end of trees" not in text:
                raise LoadError(f"{source.path.name} is truncated", ["path"])
            booster = lightgbm.Booster(model_str=text)
        self._booster, self._threads = booster, source.threads
        objective = booster.dump_model(num_iteration=1).get("objective", "")
        self._is_classifier = objective.startswith(("binary", "multiclass"))
        names = booster.feature_name()
        columns = list(map(Column, names))
        study_lightgbm(booster, columns)
        self.table = Table(columns, names != [f"Column_{index}" for index in range(len(names))], False)
        self.describe(source, self.table.specs())

    def answer(self, rows: Any) -> dict[str, Any]:
        found = self._booster.predict(rows, num_threads=self._threads)
        return _classes(found) if self._is_classifier else {"prediction": found}


def _classes(found: Array) -> dict[str, Array]:
    probabilities = np.stack([1 - found, found], 1) if found.ndim == 1 else found
    return {"label": probabilities.argmax(1), "probabilities": probabilities}


def _refuse_options(source: ModelSource) -> None:
    for key in source.options.keys() - {"trusted"}:
        raise LoadError("a booster takes no options", ["options", key])
