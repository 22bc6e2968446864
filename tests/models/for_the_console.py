"""Python models with each kind of output that the console shows."""

import numpy as np

from tensorgate import BadInput


def find_red(image):
    """One detection for each picture: where it is red."""
    rows = []
    for picture in image:
        ys, xs = np.nonzero((picture[0] > 200) & (picture[1] < 50))
        rows.append([[0, 0.9, xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]] if len(xs) else [[0] * 6])
    return {"found": np.float32(rows)}


def shapes(image, only):
    """What detectors, segmenters and keypoint models would give for a picture's red part."""
    red = ((image[:, 0] > 200) & (image[:, 1] < 50)).astype(np.float32)
    joints = np.zeros((len(image), 17, *red.shape[1:]), np.float32)
    for joint in range(16):
        joints[:, joint, 4 + joint // 4 * 2, 4 + joint % 4 * 2] = 1
    found = {
        **find_red(image),
        "red": red,
        "classes": red.astype(np.int32),
        "heat": red[:, None],
        "joints": joints,
    }
    return {name: found[name] for name in only}


def repeat(words):
    if words[0].startswith(b"refuse"):
        raise BadInput(words[0].decode())
    return {"said": words}


def weigh(image, weights, note):
    return {"total": (image.mean((1, 2, 3)) * weights.sum(1)).astype(np.float32), "note": note}
