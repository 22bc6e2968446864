import numpy as np


def edges(image):
    return np.hypot(*np.gradient(image, axis=(2, 3)))


def darken(strength, gain):
    return 1 - strength * gain
