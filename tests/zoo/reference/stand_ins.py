"""Seeded outputs of the kind that each task's model gives, in place of hundreds of real graphs."""

import cv2
import numpy as np

ATTRIBUTES = {
    "VehicleAttribute": 19,
    "TableAttribute": 6,
    "FaceAttribute": 40,
    "ThreshOutput": 2,
    "ScoreOutput": 1,
}


def outputs_for(document, tensor_size, picture_size, rng):
    if "Preprocess" in document:
        maker = {"HRNet": heat_maps, "HigherHRNet": tagged_maps, "SOLOv2": instances}.get(
            document["arch"], detections
        )
    elif "Deploy" in document:
        maker = class_map
    else:
        kind = document["PostProcess"].get("name", "").removeprefix("Distillation")
        maker = {"DBPostProcess": text_map, "CTCLabelDecode": characters, "TableLabelDecode": table}.get(
            kind, scores
        )
    return maker(document, tensor_size, picture_size, rng)


def blobs(size, rng):
    return cv2.resize(rng.random((9, 12), np.float32), tuple(size[::-1]), interpolation=cv2.INTER_CUBIC)


def detections(document, _, size, rng):
    """More than 300 pass the threshold. Some reach outside the picture, nest, or nearly equal another."""
    name, sides = document.get("Global", {}).get("model_name", ""), np.array(size[::-1])
    count = 6 if document.get("mask") else 420
    low = rng.uniform(-0.05, 0.9, (count, 2)) * sides
    corners = np.hstack([low, low + rng.uniform(0.06, 0.3, (count, 2)) * sides])
    corners[1], corners[2] = corners[0] + 0.5, [1, 1, *(sides - 1)]
    if document.get("metric") == "RBOX":
        corners = corners[:, [0, 1, 2, 1, 2, 3, 0, 3]] + rng.normal(0, 3, (count, 8))
    classes = rng.integers(0, len(document["label_list"]), count)
    classes[2], classes[-1] = 1, -1
    orders = [
        rng.permutation(count) for _ in range(document.get("Hpi", {}).get("orders", 2 * ("LayoutV2" in name)))
    ]
    if len(orders) == 2:
        orders[0] //= 3
    table = np.column_stack([classes, rng.uniform(0.4, 1, count), corners, *orders]).astype(np.float32)
    masks = [np.int32([blobs(size, rng) > 0.5 for _ in table])] if document.get("mask") else []
    return [table, np.int32([count]), *masks]


def instances(document, _, size, rng):
    masks = np.uint8([blobs(size, rng) > 0.7 for _ in range(6)])
    found = [np.int32([6]), rng.integers(0, 4, 6), rng.uniform(0.3, 1, 6).astype(np.float32)]
    return [*found, masks] if "Global" in document else [masks, *found]


def peak(size, centre):
    y, x = np.ogrid[: size[0], : size[1]]
    return np.exp(-((y - centre[0]) ** 2 + (x - centre[1]) ** 2) / 8).astype(np.float32)


def heat_maps(document, size, _, rng):
    size = np.array(size) // 4
    maps = np.float32([peak(size, rng.random(2) * size) * rng.uniform(-0.1, 1) for _ in range(17)])[None]
    return [maps, maps.reshape(1, 17, -1).argmax(2)]


def tagged_maps(document, size, _, rng):
    size = np.array(size) // 4
    heats, tags = (
        rng.random((17, *size), np.float32) / 100,
        rng.normal(-9, 1, (17, *size, 2)).astype(np.float32),
    )
    for joint, person in np.ndindex(17, 5):
        spot = peak(size, rng.random(2) * size)
        heats[joint] += (spot > 0.8) * spot * rng.random()
        tags[joint][spot > 0.8] = person * 1.3 + rng.normal(0, 0.3, 2)
    places = np.argsort(-heats.reshape(17, -1))[:, :30]
    return [heats[None], tags[None], np.take_along_axis(heats.reshape(17, -1), places, 1)[None], places[None]]


def class_map(document, size, _, rng):
    if document.get("Global", {}).get("model_name") == "STFPM":
        return [(blobs(size, rng) / 50 + rng.normal(0, 1e-3, size).astype(np.float32))[None, None]]
    return [np.int32(blobs(size, rng).clip(0) * 19)[None]]


def text_map(document, size, _, rng):
    plane, sides = np.zeros(size, np.float32), np.array(size[::-1])
    for _ in range(40):
        box = (
            tuple(rng.random(2) * sides),
            (rng.uniform(4, sides[0] / 4), rng.uniform(2, 16)),
            rng.normal(0, 8),
        )
        cv2.fillPoly(plane, [np.int32(cv2.boxPoints(box))], rng.uniform(0.5, 1))
    cv2.ellipse(plane, tuple(sides // 2), tuple(sides // 5), 0, 180, 360, 0.9, 9)  # as on a seal
    return [cv2.blur(plane, (3, 3))[None, None]]


def softmaxed(logits):
    powers = np.exp(logits)
    return (powers / powers.sum(-1, keepdims=True)).astype(np.float32)


def characters(document, size, _, rng):
    classes = len(document["PostProcess"].get("character_dict", range(35))) + 2
    logits = rng.normal(0, 3, (1, size[1] // 16, classes)).repeat(2, 1)
    logits[0, ::5, 0] = 20
    return [softmaxed(logits)]


def table(document, _, __, rng):
    tags, closing = set(document["PostProcess"]["character_dict"]), document["PostProcess"]
    tags = tags - {"<td>"} | {"<td></td>"} if closing.get("merge_no_span_structure") else tags
    logits = rng.normal(0, 3, (1, 300, len(tags) + 2))
    logits[0, :250, -1], logits[0, 250, -1] = -20, 20
    encoding = document["PreProcess"]["transform_ops"][1]["TableLabelEncode"]
    return [rng.random((1, 300, encoding["loc_reg_num"]), np.float32), softmaxed(logits)]


def scores(document, _, __, rng):
    closing = document["PostProcess"]
    if "name" in closing:
        return [softmaxed(rng.normal(0, 2, (1, len(closing.get("label_list", "01")))))]
    ((kind, options),) = closing.items()
    classes = ATTRIBUTES.get(kind) or len((options or {}).get("label_list", range(26)))
    is_exclusive = kind in ("Topk", "ThreshOutput", "DistillationPostProcess")
    return [
        softmaxed(rng.normal(0, 2, (1, classes))) if is_exclusive else rng.random((1, classes), np.float32)
    ]
