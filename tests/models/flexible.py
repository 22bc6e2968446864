"""Python models with optional inputs, JSON rows and tables of mixed columns."""

import numpy as np


def scale(x, factor=2.0, shift=None, unit="m"):
    unit = unit if isinstance(unit, str) else unit.item().decode()
    return {"y": x * factor + (0 if shift is None else shift), "unit": [unit] * len(x)}


def add(x, offset):
    return {"y": x + offset}


def greet(person):
    return [{"greeting": f"Hello, {row['name']}", "echo": row, "score": np.float32("nan")} for row in person]


def count_keys(doc):
    return {"keys": [len(row) for row in doc], "summary": [{"empty": not row} for row in doc]}


def describe(age, city):
    return {
        "line": [f"{town.decode()} {years:g}" for years, town in zip(age.ravel(), city.ravel(), strict=True)]
    }


def above_ten(x):
    return {"found": [np.flatnonzero(row > 10) for row in x]}


def positive_boxes(x):
    (row,) = x
    return {"boxes": np.ones((1, int((row > 0).sum()), 4), "f")}


def running_sum(x):
    return {"y": np.cumsum(x, 0)}
