"""What PaddleX's own predictor makes of a picture, in the gateway's names for it."""

import numpy as np
from paddlex.inference.models.bindings import default_registry


def predictor_for(document, model):
    name = document["Global"]["model_name"]

    def runner(x):
        names = {1: ["image"], 2: ["image", "scale_factor"], 3: ["im_shape", "image", "scale_factor"]}[len(x)]
        return model(dict(zip(names, x, strict=True)))

    own = default_registry.get_binding(name, "paddle_static").predictor
    return own(runner=runner, model_config=document, model_name=name, model_dir=".")


def answer(document, pixels, model):
    predictor, bgr = predictor_for(document, model), np.ascontiguousarray(pixels[..., ::-1])
    with model.timed():
        (result,) = predictor(bgr)
    if "masks" in result and "class_id" in result["boxes"][0]:
        return {key: [box[key] for box in result["boxes"]] for key in ("label", "score")} | {
            "masks": result["masks"]
        }
    if "boxes" in result:
        names = {"boxes": "coordinate", "label": "label", "score": "score", "class_id": "cls_id"}
        found = {ours: [box[theirs] for box in result["boxes"]] for ours, theirs in names.items()}
        return found | ({"masks_in_boxes": result["masks"]} if "masks" in result else {})
    if "kpts" in result:
        (person,) = result["kpts"]
        return {"keypoints": [person["keypoints"]], "score": [person["kpt_score"]]}
    if "dt_polys" in result:
        return {"outlines": list(result["dt_polys"]), "score": result["dt_scores"]}
    if "pred" in result:
        return {"mask": np.squeeze(result["pred"])}
    names = {
        "label_names": "label", "scores": "prob", "class_ids": "class_id", "feature": "feature",
        "rec_text": "text", "rec_score": "score",
        "bbox": "boxes", "structure": "structure", "structure_score": "score",
    }  # fmt: skip
    return {ours: np.ravel(result[theirs]) for theirs, ours in names.items() if theirs in result}
