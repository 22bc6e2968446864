"""Steps that read heat maps. Both give each person's `keypoints`, as x, y and score, and `score`."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from tensorgate.runner import Array
from tensorgate.steps import Context, Frame, Step, ragged_results
from tensorgate_paddle.steps.assignment import cheapest_assignment
from tensorgate_paddle.steps.resizing import bottom_up_size

_LEAST_HEAT = 0.2


class _FromHeatMaps(Step):
    places = ("output",)
    needs = ("@frame",)
    heavy = True

    def check(self, array: Array, context: Context) -> None:
        if array.ndim != 4:
            raise ValueError(
                f"it takes maps of shape [batch, joints, height, width], not {list(array.shape)}"
            )


class Keypoints(_FromHeatMaps):
    """The joints of the one person in a picture, refined by DARK decoding."""

    whole_centre: bool = False
    """Whether the picture's centre is rounded, as PaddleDetection does and PaddleX does not."""

    def apply(self, array: Array, context: Context) -> dict[str, Array]:
        return ragged_results([self._person(*row) for row in zip(array, context.frames, strict=True)])

    def _person(self, maps: Array, frame: Frame) -> dict[str, Array]:
        joints, height, width = maps.shape
        flat = maps.reshape(joints, -1)
        scores = flat[np.arange(joints), peaks := flat.argmax(1)]
        y, x = np.divmod(peaks * (scores > 0), width)
        points = np.stack([x, y], 1).astype(np.float64)
        for joint in np.flatnonzero((x > 1) & (x < width - 2) & (y > 1) & (y < height - 2)):
            points[joint] += _towards_the_summit(maps[joint], x[joint], y[joint])
        centre = np.array((frame.width, frame.height)) / 2
        points = (points - (width / 2, height / 2)) * (frame.width / width)
        points += np.rint(centre) if self.whole_centre else centre
        keypoints = np.column_stack([points, scores]).astype(np.float32)
        return {"keypoints": keypoints[np.newaxis], "score": scores.mean(keepdims=True, dtype=np.float32)}


def _towards_the_summit(heat: Array, x: int, y: int) -> tuple[float, float]:
    """Returns one Newton step on the logarithm of the smoothed map."""
    import cv2

    smooth = cv2.GaussianBlur(np.asarray(heat, np.float32), (3, 3), 0, borderType=cv2.BORDER_CONSTANT)
    near = smooth[y - 2 : y + 3, x - 2 : x + 3] * (heat[y, x] / smooth.max())
    log = np.log(np.maximum(near, 1e-10)).tolist()
    dx, dy = (log[2][3] - log[2][1]) / 2, (log[3][2] - log[1][2]) / 2
    dxx, dyy = (log[2][4] - 2 * log[2][2] + log[2][0]) / 4, (log[4][2] - 2 * log[2][2] + log[0][2]) / 4
    dxy = (log[3][3] - log[1][3] - log[3][1] + log[1][1]) / 4
    if not (determinant := dxx * dyy - dxy**2):
        return 0, 0
    return (dxy * dy - dyy * dx) / determinant, (dxy * dx - dxx * dy) / determinant


@dataclass
class _Person:
    joints: dict[int, tuple[int, float]] = field(default_factory=dict)
    """Each joint's place in its flattened map, and its heat."""
    tags: list[Array] = field(default_factory=list)


class GroupedKeypoints(_FromHeatMaps):
    """The joints of all people in a picture, grouped by their tags, as HigherHRNet gives them."""

    tensors: tuple[str, str, str]
    """The tensors with the tag maps, each joint's highest heats, and the places of those."""

    @property
    def reads(self) -> tuple[str, ...]:
        return self.tensors

    def apply(self, array: Array, context: Context) -> dict[str, Array]:
        rows = zip(array, *(context.outputs[name] for name in self.tensors), context.frames, strict=True)
        return ragged_results([self._people(*row) for row in rows])

    def _people(
        self, maps: Array, tags: Array, heats: Array, places: Array, frame: Frame
    ) -> dict[str, Array]:
        joints, height, width = maps.shape
        tags = tags.reshape(joints, height * width, -1)
        people = _grouped(tags, heats, places)
        found, scores = np.zeros((len(people), joints, 3), np.float32), np.zeros(len(people), np.float32)
        for index, person in enumerate(people):
            scores[index] = sum(heat for _, heat in person.joints.values()) / joints
            for joint in range(joints):
                place, heat = person.joints.get(joint) or _best_fit(maps[joint], tags[joint], person)
                if heat > 0:
                    found[index, joint] = *_between_pixels(maps[joint], place), heat
        rows, columns = bottom_up_size(frame.height, frame.width, min(height, width))
        found[..., :2] -= (columns / 2, rows / 2)
        found[..., :2] *= min(frame.height, frame.width) / min(rows, columns)
        found[..., :2] += (round(frame.width / 2), round(frame.height / 2))
        return {"keypoints": found, "score": scores}


def _grouped(tags: Array, heats: Array, places: Array) -> list[_Person]:
    """Gives each joint's peaks to the people with the nearest tags, and starts a person for any other."""
    people: dict[float, _Person] = {}
    for joint, is_strong in enumerate(heats > _LEAST_HEAT):
        own_heats, own_places = heats[joint, is_strong], places[joint, is_strong]
        own_tags, keys = tags[joint, own_places], list(people)[: heats.shape[1]]
        owners = own_tags[:, 0].tolist()
        if keys and owners:
            means = np.array([np.mean(people[key].tags, 0) for key in keys])
            distances = np.linalg.norm(own_tags[:, np.newaxis] - means, axis=2)
            costs = np.nan_to_num(np.rint(distances) * 100 - own_heats[:, np.newaxis], posinf=1e30)
            costs = np.pad(costs, [(0, 0), (0, max(len(owners) - len(keys), 0))], constant_values=1e-10)
            for peak, column in enumerate(cheapest_assignment(costs.tolist())):
                if column < len(keys) and distances[peak, column] < 1:
                    owners[peak] = keys[column]
        for owner, tag, place, heat in zip(owners, own_tags, own_places, own_heats, strict=True):
            person = people.setdefault(owner, _Person())
            person.joints[joint] = int(place), float(heat)
            person.tags.append(tag)
    return list(people.values())


def _best_fit(heat: Array, tags: Array, person: _Person) -> tuple[int, float]:
    """Finds a joint that made no strong peak. Only a warm pixel can score above zero."""
    warm = np.flatnonzero(heat > 0)
    scores = heat.ravel()[warm] - np.rint(np.linalg.norm(tags[warm] - np.mean(person.tags, 0), axis=1))
    return (int(warm[scores.argmax()]), float(scores.max())) if len(warm) else (0, 0)


def _between_pixels(heat: Array, place: int) -> tuple[float, float]:
    (height, width), (y, x) = heat.shape, divmod(place, heat.shape[1])
    right = heat[y, min(x + 1, width - 1)] > heat[y, max(x - 1, 0)]
    down = heat[min(y + 1, height - 1), x] > heat[max(y - 1, 0), x]
    return x + (0.75 if right else 0.25), y + (0.75 if down else 0.25)
