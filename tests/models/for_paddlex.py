"""Python models with the outputs of Paddle's toolkits, for a picture with a red patch."""

import numpy as np

FOUND = np.float32([[0, 0.75, 8, 4, 40, 20], [2, 0.25, 1, 1, 5, 5]])


def scores(image):
    return np.float32([[0.1, 0.6, 0.3]] * len(image))


def boxes(image):
    return np.array([FOUND] * len(image))


def rotated(image):
    return boxes(image)[..., [0, 1, 2, 3, 4, 3, 4, 5, 2, 5]]


def classes(image):
    return (image[:, 0] > 127).astype(np.int32)


def instances(image):
    return boxes(image)[:, :1], classes(image)
