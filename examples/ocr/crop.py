import cv2
import numpy as np


def crop_lines(image, boxes):
    """One row for each line that was found: any number, of any sizes."""
    lines = [straighten(picture, box) for picture, found in zip(image, boxes, strict=True) for box in found]
    return {"lines": lines, "boxes": np.concatenate(list(boxes))}


def straighten(picture, corners):
    width, height = (max(round(float(np.linalg.norm(corners[0] - corners[i]))), 1) for i in (1, 3))
    upright = np.float32([[0, 0], [width, 0], [width, height], [0, height]])
    matrix = cv2.getPerspectiveTransform(corners, upright)
    line = cv2.warpPerspective(picture, matrix, (width, height), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
    return np.rot90(line) if height >= 1.5 * width else line  # a vertical line is read from the top
