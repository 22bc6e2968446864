"""The text and OCR services, as a peer's user would write them around the engine."""

import sys
from itertools import groupby
from pathlib import Path

import numpy as np
from engines import load_engine
from settings import SETTINGS

ROOT = Path(__file__).parents[2]
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def planes(pixels, mean=MEAN, std=STD):
    result = pixels.transpose(2, 0, 1).astype(np.float32, order="C")
    result *= np.reshape(1 / 255 / std, (-1, 1, 1))
    result -= np.reshape(mean / std, (-1, 1, 1))
    return result


def text_service():
    from tokenizers import Padding, Tokenizer, Truncation

    tokenizer, engine = Tokenizer.from_file(SETTINGS.tokenizer).compile(), load_engine(SETTINGS.paths[0])

    def predict(texts):
        encodings = tokenizer.encode_batch(texts, padding=Padding(length=128), truncation=Truncation(128))
        ids, mask = (np.array([getattr(e, field) for e in encodings]) for field in ("ids", "attention_mask"))
        sums = (engine(ids, np.arange(128) * mask, ids * 0, mask) * mask[..., None].astype(np.float32)).sum(1)
        return {"embedding": sums / np.linalg.norm(sums, axis=1, keepdims=True)}

    return predict


def ocr_service():
    """With the same box finding and cropping as tensorgate's pipeline."""
    import cv2

    sys.path += [str(ROOT / "gateway"), str(ROOT / "backends/paddle")]
    from tensorgate.steps import Context
    from tensorgate_paddle.ocr.lines import crop
    from tensorgate_paddle.steps.text_boxes import TextBoxes

    finder, whole_page = TextBoxes(), Context(sides={"@frame": np.array([[480, 640, 1, 1, 0, 0, 480, 640]])})
    detect, recognize = load_engine(SETTINGS.paths[0]), load_engine(SETTINGS.paths[1])

    def line_tensor(line):
        width = -(-48 * line.shape[1] // line.shape[0])
        tensor = planes(cv2.resize(line, (width, 48)), np.float32(0.5), np.float32(0.5))
        return np.pad(tensor, ((0, 0), (0, 0), (0, max(320, width + -width % 80) - width)))

    def predict(pages):
        page = np.ascontiguousarray(pages[0][..., ::-1])  # 640x480 needs no resizing
        boxes = finder.apply(detect(planes(page)[None]), whole_page)["boxes"]
        lines, scores = sorted(map(line_tensor, crop(page[None], boxes)["lines"]), key=np.shape), []
        for _, alike in groupby(lines, np.shape):
            for steps in recognize(np.stack(list(alike))):
                best = steps.argmax(1)
                scores.append(steps.max(1)[(best != 0) & (np.diff(best, prepend=0) != 0)].mean())
        return {"score": np.float32([scores])}

    return predict
