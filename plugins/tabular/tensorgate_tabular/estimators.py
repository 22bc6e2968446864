"""The worker half for a scikit-learn estimator or pipeline, from joblib, pickle or skops."""

from __future__ import annotations

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from tensorgate.runner import LoadError, ModelSource, Tensors
from tensorgate_tabular.base import TableRunner
from tensorgate_tabular.boosters import LightgbmRunner, XgboostRunner
from tensorgate_tabular.columns import study, text_input
from tensorgate_tabular.files import model_file
from tensorgate_tabular.table import Column, Table, texts

_BOOSTERS = {"xgboost.core.Booster": XgboostRunner, "lightgbm.basic.Booster": LightgbmRunner}
# These would compute the probabilities a second time, only to pick the largest.
_PREDICT_BY_ARGMAX = (
    "ForestClassifier.predict",
    "BaggingClassifier.predict",
    "CalibratedClassifierCV.predict",
)
_TRUSTED = (
    "sklearn.",
    "xgboost.",
    "lightgbm.",
    "numpy.dtype",
    "collections.OrderedDict",
    "collections.defaultdict",
)


class EstimatorRunner(TableRunner):
    def __init__(self, source: ModelSource) -> None:
        for key in source.options.keys() - {"trusted"}:
            raise LoadError("the only option is `trusted`", ["options", key])
        with warnings.catch_warnings(record=True) as raised:
            warnings.simplefilter("always")
            model = _load(model_file(source.path, "sklearn"), source.options.get("trusted", []))
        self.notes = list(
            {str(w.message).partition(". ")[0] for w in raised if "from version" in str(w.message)}
        )[:1]
        if runner := _BOOSTERS.get(f"{type(model).__module__}.{type(model).__name__}"):
            booster = runner(source, model)
            self.signature, self.predict = booster.signature, booster.predict  # type: ignore[method-assign]
            return
        if not (hasattr(model, "predict") or hasattr(model, "transform")):
            remedy = "save the fitted estimator alone, or load this file in a Python model"
            raise LoadError(f"it holds a {type(model).__name__}, which does not predict; {remedy}", ["path"])
        _use_threads(model, source.threads)
        classes = getattr(model, "classes_", None)
        self._steps, last = _split(model)
        self._methods = _methods(last, classes)
        is_argmax = getattr(getattr(type(last), "predict", None), "__qualname__", "") in _PREDICT_BY_ARGMAX
        self._classes = classes if is_argmax and "probabilities" in self._methods else None
        self._text = text_input(model)
        if self._text is None:
            self.table = _table(model, source)
        inputs = (self._text,) if self._text else self.table.specs()
        self.describe(source, inputs, classes.tolist() if isinstance(classes, np.ndarray) else ())

    def rows(self, inputs: Tensors) -> Any:
        return texts("text", inputs["text"]) if self._text else self.table.read(inputs)

    def answer(self, rows: Any) -> dict[str, Any]:
        rows = rows.copy()  # a step with copy=False writes into them
        for step in self._steps:
            rows = step.transform(rows)
        if self._classes is None:
            return {name: method(rows) for name, method in self._methods.items()}
        probabilities = self._methods["probabilities"](rows)
        return {"label": self._classes[probabilities.argmax(1)], "probabilities": probabilities}


def _split(model: Any) -> tuple[list[Any], Any]:
    """Returns a pipeline's steps and its last estimator, so that the steps run once for both outputs."""
    if f"{type(model).__module__}.{type(model).__name__}" != "sklearn.pipeline.Pipeline":
        return [], model
    *steps, last = (step for _, step in model.steps if step not in (None, "passthrough"))
    return steps, last


def _load(file: Path, trusted: list[str]) -> Any:
    if file.suffix.lower() != ".skops":
        import joblib

        sys.path.append(str(file.parent))  # for the module of a user's own transformer
        return joblib.load(file)
    import skops.io

    unusual = skops.io.get_untrusted_types(file=file)
    for name in (name for name in unusual if not name.startswith(_TRUSTED) and name not in trusted):
        raise LoadError(
            f"it would load {name}; if you trust that, add `options: {{trusted: [{name}]}}`", ["path"]
        )
    return skops.io.load(file, trusted=unusual)


def _use_threads(model: Any, count: int) -> None:
    """Undoes `n_jobs=-1`, with which each request would start a thread for every core."""
    parts = [model, *model.get_params().values()] if hasattr(model, "get_params") else []
    for part in parts:
        if getattr(part, "n_jobs", 1) != 1 and not isinstance(part, type):
            part.n_jobs = count
        if hasattr(part, "best_estimator_"):
            _use_threads(part.best_estimator_, count)


def _methods(model: Any, classes: Any) -> dict[str, Any]:
    if not hasattr(model, "predict"):
        return {"transformed": model.transform}
    if classes is None:
        return {"prediction": model.predict}
    if not isinstance(classes, np.ndarray):  # several targets, each with classes of its own
        return {"label": model.predict}
    if hasattr(model, "predict_proba"):
        return {"label": model.predict, "probabilities": model.predict_proba}
    return {
        "label": model.predict,
        **({"decision": model.decision_function} if hasattr(model, "decision_function") else {}),
    }


def _table(model: Any, source: ModelSource) -> Table:
    names = list(map(str, getattr(model, "feature_names_in_", ())))
    if not (count := len(names) or getattr(model, "n_features_in_", 0)):
        raise LoadError(
            "it does not say which columns it takes; fit it, or load it in a Python model", ["path"]
        )
    is_named = bool(names) and names != [f"Column_{index}" for index in range(count)]
    columns = list(map(Column, names or (f"x{index}" for index in range(count))))
    study(model, columns)
    stated = {declared.name for declared in source.inputs if declared.dtype == "bytes"}
    for column in (column for column in columns if column.name in stated and not column.is_text):
        column.is_text = column.is_document = True
    return Table(columns, is_named, bool(names))
