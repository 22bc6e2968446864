"""Working out, from a fitted estimator, which of its columns are text or categories."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any

import numpy as np

from tensorgate.runner import BATCH, LoadError, TensorSpec
from tensorgate_tabular.table import Column

# Where an estimator keeps another that gets the same columns.
_INNER = ("best_estimator_", "estimator_", "regressor_", "_preprocessor")


def study(estimator: Any, columns: list[Column]) -> bool:
    """Marks the columns that an estimator gets. Returns whether the next one gets the same, in order."""
    if hasattr(estimator, "steps"):
        return all(study(step, columns) for _, step in estimator.steps if step not in (None, "passthrough"))
    if hasattr(estimator, "transformers_"):
        _study_parts(estimator, columns)
    elif hasattr(estimator, "build_analyzer"):
        columns[0].is_text = columns[0].is_document = True
        columns[0].categories = list(islice(getattr(estimator, "vocabulary_", ()), 100))
    elif len(getattr(estimator, "categories_", ())) == len(columns):
        for column, values in zip(columns, estimator.categories_, strict=True):
            column.with_categories(values)
    elif len(getattr(estimator, "statistics_", ())) == len(columns):  # an imputer
        for column, value in zip(columns, estimator.statistics_, strict=True):
            column.is_text |= isinstance(value, str)
        return True
    elif hasattr(estimator, "get_booster"):
        study_xgboost(estimator.get_booster(), columns)
    elif hasattr(getattr(estimator, "booster_", None), "pandas_categorical"):
        study_lightgbm(estimator.booster_, columns)
    else:
        members = list(_members(estimator))
        for inner in members:
            study(inner, columns)
        for column in columns if len(members) > 1 else ():  # what one member drops, another may use
            column.is_used = True
    return False


def _members(estimator: Any) -> Iterator[Any]:
    held = vars(estimator) if hasattr(estimator, "__dict__") else {}
    yield from (held[name] for name in _INNER if held.get(name) is not None)
    yield from (part for _, part in held.get("transformer_list", ()))
    yield from (each.estimator for each in held.get("calibrated_classifiers_", ())[:1])
    # The members of bagging each get some of the columns.
    if isinstance(members := held.get("estimators_"), list) and "estimators_features_" not in held:
        yield from members[:16]


def _study_parts(transformer: Any, columns: list[Column]) -> None:
    used = set[int]()
    for name, part, _ in transformer.transformers_:
        places = transformer._transformer_to_input_indices[name]
        if places and not (isinstance(part, str) and part == "drop"):
            used.update(places)
            study(part, [columns[place] for place in places])
    for place, column in enumerate(columns):
        column.is_used = place in used


def text_input(estimator: Any) -> TensorSpec | None:
    """Returns the input of an estimator that takes a list of texts, and no table."""
    if hasattr(estimator, "n_features_in_"):
        return None
    study(estimator, [column := Column("text")])
    return TensorSpec("text", "bytes", (BATCH,), choices=column.choices) if column.is_document else None


def study_xgboost(booster: Any, columns: list[Column]) -> None:
    """Reads the categories that XGBoost keeps from release 3.1 on. Before it, a column holds their codes."""
    if "c" not in (booster.feature_types or ()):
        return
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    stored = model.get("gbtree", model)["model"].get("cats", {}).get("enc", ())
    for column, kind, kept in zip(columns, booster.feature_types, stored, strict=False):
        if kind == "c":
            values, offsets = kept["values"], kept.get("offsets")
            if offsets:
                data = np.array(values).astype(np.uint8).tobytes()
                values = [data[start:end].decode() for start, end in pairwise(offsets)]
            column.with_categories(values)
            column.is_category = True


def study_lightgbm(booster: Any, columns: list[Column]) -> None:
    if not (stored := booster.pandas_categorical):
        return
    lines = booster.model_to_string(num_iteration=1).splitlines()
    listed = next(line for line in lines if line.startswith("[categorical_feature:"))
    places = sorted(map(int, filter(None, listed.strip("[]").partition(":")[2].strip().split(","))))
    if len(places) != len(stored):
        raise LoadError(
            "the file does not say which columns its pandas categories belong to; "
            "train it with unordered categories, and with no others in `categorical_feature`",
            ["path"],
        )
    for place, values in zip(places, stored, strict=True):
        columns[place].with_categories(values)
        columns[place].is_category = True
