"""The step for PaddleClas's attribute models, in the words and the order of its own tool."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from tensorgate.runner import Array, objects
from tensorgate.steps import Context, Number, Step

Kind = Literal["person", "vehicle", "table", "face"]
Limits = Mapping[str, float]

_TABLE_WORDS = {
    "source_threshold": ("Photo", "Scanned"),
    "number_threshold": ("Numerous", "Little"),
    "color_threshold": ("Multicolor", "Black-and-White"),
    "clarity_threshold": ("Blurry", "Clear"),
    "obstruction_threshold": ("With-Obstacles", "Without-Obstacles"),
    "angle_threshold": ("Tilted", "Horizontal"),
}
THRESHOLDS: dict[Kind, Limits] = {
    "person": {"threshold": 0.5, "glasses_threshold": 0.3, "hold_threshold": 0.6},
    "vehicle": {"color_threshold": 0.5, "type_threshold": 0.5},
    "table": dict.fromkeys(_TABLE_WORDS, 0.5),
    "face": {"threshold": 0.65},
}
_CLASSES = {"person": 26, "vehicle": 19, "table": 6, "face": 40}
_COLORS = ("yellow", "orange", "green", "gray", "red", "blue", "white", "golden", "brown", "black")
_TYPES = ("sedan", "suv", "van", "hatchback", "mpv", "pickup", "bus", "truck", "estate")
_UPPER = ("UpperStride", "UpperLogo", "UpperPlaid", "UpperSplice")
_LOWER = ("LowerStripe", "LowerPattern", "LongCoat", "Trousers", "Shorts", "Skirt&Dress")
_FACE = (
    "CheekWhiskers", "ArchedEyebrows", "Attractive", "BagsUnderEyes", "Bald", "Bangs",
    "BigLips", "BigNose", "BlackHair", "BlondHair", "Blurry", "BrownHair",
    "BushyEyebrows", "Chubby", "DoubleChin", "Eyeglasses", "Goatee", "GrayHair",
    "HeavyMakeup", "HighCheekbones", "Male", "MouthSlightlyOpen", "Mustache", "NarrowEyes",
    "NoBeard", "OvalFace", "PaleSkin", "PointyNose", "RecedingHairline", "RosyCheeks",
    "Sideburns", "Smiling", "StraightHair", "WavyHair", "WearingEarrings", "WearingHat",
    "WearingLipstick", "WearingNecklace", "WearingNecktie", "Young",
)  # fmt: skip


class Attributes(Step):
    """`attributes` in words, and `output`: 1 for each class that passes its threshold, else 0."""

    places = ("output",)
    shorthand = "of"

    of: Kind
    """What the model describes."""
    thresholds: dict[str, Number] = {}
    """By the names that PaddleClas gives them."""

    def apply(self, array: Array, context: Context) -> dict[str, Array]:
        limits = {**THRESHOLDS[self.of], **self.thresholds}
        describe = {"person": _person, "vehicle": _vehicle, "table": _table, "face": _face}[self.of]
        words, bars = zip(*(describe(scores, limits) for scores in array.tolist()), strict=True)
        attributes = objects([objects([word.encode() for word in row]) for row in words])
        return {"attributes": attributes, "output": (array > np.array(bars)).astype(np.int8)}

    def check(self, array: Array, context: Context) -> None:
        for name in self.thresholds.keys() - THRESHOLDS[self.of].keys():
            raise ValueError(f"a {self.of} has no {name}; it has {', '.join(THRESHOLDS[self.of])}")
        if array.shape[1:] != (_CLASSES[self.of],):
            raise ValueError(f"a {self.of} has {_CLASSES[self.of]} attributes, not {list(array.shape[1:])}")


def _best(names: Sequence[str], scores: list[float]) -> str:
    return names[max(range(len(scores)), key=scores.__getitem__)]


def _above(names: Sequence[str], scores: list[float], limit: float) -> list[str]:
    return [name for name, score in zip(names, scores, strict=True) if score > limit]


def _person(scores: list[float], limits: Limits) -> tuple[list[str], list[float]]:
    limit, bars = limits["threshold"], [0.5] * len(scores)
    bars[1], bars[18] = limits["glasses_threshold"], limits["hold_threshold"]
    bags, lower = scores[15:18], scores[8:14]
    return [
        "Female" if scores[22] > limit else "Male",
        _best(("AgeLess18", "Age18-60", "AgeOver60"), scores[19:22]),
        _best(("Front", "Side", "Back"), scores[23:]),
        f"Glasses: {scores[1] > bars[1]}",
        f"Hat: {scores[0] > limit}",
        f"HoldObjectsInFront: {scores[18] > bars[18]}",
        _best(("HandBag", "ShoulderBag", "Backpack"), bags) if max(bags) > limit else "No bag",
        " ".join(
            ["Upper:", _best(("ShortSleeve", "LongSleeve"), scores[2:4]), *_above(_UPPER, scores[4:8], limit)]
        ),
        " ".join(["Lower: ", *(_above(_LOWER, lower, limit) or [_best(_LOWER, lower)])]),
        "Boots" if scores[14] > limit else "No boots",
    ], bars


def _vehicle(scores: list[float], limits: Limits) -> tuple[list[str], list[float]]:
    words, bars = [], []
    for title, names, own in (("Color", _COLORS, scores[:10]), ("Type", _TYPES, scores[10:])):
        limit = limits[f"{title.lower()}_threshold"]
        words.append(
            f"{title}: ({_best(names, own)}, prob: {max(own)})" if max(own) >= limit else f"{title} unknown"
        )
        bars += [limit] * len(own)
    return words, bars


def _table(scores: list[float], limits: Limits) -> tuple[list[str], list[float]]:
    bars = [limits[name] for name in _TABLE_WORDS]
    for_words = [*bars[:4], bars[1], bars[1]]  # PaddleClas words the last two by the second's threshold
    return [
        pair[s > bar] for pair, s, bar in zip(_TABLE_WORDS.values(), scores, for_words, strict=True)
    ], bars


def _face(scores: list[float], limits: Limits) -> tuple[list[str], list[float]]:
    limit, opposites = limits["threshold"], {"Male": "Female", "Young": "Old"}
    words = (
        name if score > limit else opposites.get(name) for name, score in zip(_FACE, scores, strict=True)
    )
    return list(filter(None, words)), [limit] * len(scores)
