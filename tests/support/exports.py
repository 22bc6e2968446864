"""The YAML files of exports for PaddleX, with one of each kind by name."""

LABELS = ["person", "image", "formula", "table", "inline_formula", "reference"]
NORMALIZE = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
DECODE = {"DecodeImage": {"channel_first": False, "img_mode": "BGR"}}
SQUARE = {"type": "Resize", "target_size": [320, 416], "keep_ratio": False, "interp": 2}
FITTED = {"type": "Resize", "target_size": [400, 667], "keep_ratio": True, "interp": 1}
SCALED = ({"type": "NormalizeImage", "is_scale": True, **NORMALIZE}, {"type": "Permute"})
FOR_OCR = {"NormalizeImage": {**NORMALIZE, "order": "hwc", "scale": "1./255."}}


def named(name, /, **sections):
    return {"Global": {"model_name": name}, **sections}


def detector(name, *steps, arch="YOLO", **keys):
    usual = {"mode": "paddle", "draw_threshold": 0.5, "label_list": LABELS}
    return named(name, arch=arch, Preprocess=list(steps), **usual | keys)


def clas(name, closing, *steps):
    last = [{"NormalizeImage": {**NORMALIZE, "order": "", "scale": 1 / 255}}, {"ToCHWImage": None}]
    return named(
        name,
        PreProcess={"transform_ops": [*(steps or [{"ResizeImage": {"size": [48, 64]}}]), *last]},
        PostProcess=closing,
    )


def text_detector(model, resize, **closing):
    steps = [DECODE, {"DetLabelEncode": None}, {"DetResizeForTest": resize}, FOR_OCR, {"ToCHWImage": None}]
    usual = {"name": "DBPostProcess", "thresh": 0.3, "box_thresh": 0.6, "unclip_ratio": 1.5}
    return named(model, PreProcess={"transform_ops": steps}, PostProcess=usual | closing)


def recognizer(name, characters):
    steps = [DECODE, {"MultiLabelEncode": None}, {"RecResizeImg": {"image_shape": [3, 48, 320]}}]
    closing = {"name": "CTCLabelDecode", "character_dict": list(characters)}
    return named(name, PreProcess={"transform_ops": steps}, PostProcess=closing)


def table(name):
    steps = [DECODE, {"TableLabelEncode": {"merge_no_span_structure": True, "loc_reg_num": 8}}]
    steps += [{"ResizeTableImage": {"max_len": 488}}, FOR_OCR, {"PaddingTableImage": {"size": [488, 488]}}]
    tags = ["<tr>", "</tr>", "<td>", "</td>", "<td", ">", ' colspan="2"']
    closing = {"name": "TableLabelDecode", "merge_no_span_structure": True, "character_dict": tags}
    return named(name, PreProcess={"transform_ops": [*steps, {"ToCHWImage": None}]}, PostProcess=closing)


def segmenter(name, *steps):
    return named(name, Deploy={"transforms": [*steps, {"type": "Normalize"}], "output_op": "argmax"})


DETECTOR = detector("PicoDet-S", SQUARE, *SCALED)
LAYOUT = detector("PP-DocLayout-L", SQUARE, *SCALED)
_CROPPED = (
    {"ResizeImage": {"resize_short": 232, "backend": "pil", "interpolation": "bicubic"}},
    {"CropImage": {"size": 224}},
)
_POSE = {"type": "TopDownEvalAffine", "trainsize": [96, 128]}

EXPORTS = {
    "detector": DETECTOR,
    "padded": detector("YOLOX-S", FITTED, {"type": "Pad", "size": 667}, SCALED[1]),
    "strided": detector("FasterRCNN-ResNet50", FITTED, *SCALED, {"type": "PadStride", "stride": 32}),
    "centernet": detector("CenterNet-DLA-34", {"type": "WarpAffine", "input_h": 512}, *SCALED),
    "centernet-square": detector("CenterNet-DLA-34", {"type": "WarpAffine", "keep_res": False}, *SCALED),
    "rotated": detector("PP-YOLOE-R-L", FITTED, *SCALED, metric="RBOX"),
    "masks": detector("MaskRCNN-ResNet50", FITTED, *SCALED, mask=True),
    "solo": detector("SOLOv2", FITTED, *SCALED, arch="SOLOv2", mask=True),
    # The stand-in for the model adds as many columns of reading order as `Hpi` says.
    "layout-7": LAYOUT | {"Hpi": {"orders": 1}, "layout_nms": True, "layout_unclip_ratio": 1.2},
    "layout-8": LAYOUT | {"Hpi": {"orders": 2}, "layout_merge_bboxes_mode": "large"},
    "layout-by-class": LAYOUT
    | {"layout_merge_bboxes_mode": {0: "small", 3: "large"}, "layout_unclip_ratio": {3: [1.5, 0.5]}},
    "layout-v2": detector("PP-DocLayoutV2", SQUARE, *SCALED, layout_nms=True),
    "keypoints": detector("PP-TinyPose_128x96", _POSE, *SCALED, arch="HRNet"),
    "keypoints-udp": detector("PP-TinyPose_128x96", _POSE | {"use_udp": True}, *SCALED, arch="HRNet"),
    "classes": clas("ResNet18", {"Topk": {"topk": 5, "label_list": LABELS}}, *_CROPPED),
    "multi-label": clas("ResNet50_ML", {"MultiLabelThreshOutput": {"threshold": 0.5, "label_list": LABELS}}),
    "features": clas("PP-ShiTuV2_rec", {"NormalizeFeatures": None}),
    "text": text_detector("PP-OCRv5_mobile_det", {"resize_long": 960}),
    "text-dilated": text_detector("PP-OCRv4_server_det", None, use_dilation=True, score_mode="slow"),
    "text-fixed": text_detector("PP-OCRv4_mobile_det", {"image_shape": [320, 640], "keep_ratio": True}),
    "seal": text_detector(
        "PP-OCRv4_mobile_seal_det", {"resize_long": 736}, box_type="poly", unclip_ratio=0.5
    ),
    "line": recognizer("PP-OCRv5_mobile_rec", "abc123中文"),
    "arabic": recognizer("arabic_PP-OCRv5_mobile_rec", "ab12(:سلامكتب"),
    "table": table("SLANet"),
    "table-plus": table("SLANet_plus"),
    "segments": segmenter("PP-LiteSeg-T"),
    "segments-resized": segmenter("SegFormer-B0", {"type": "Resize", "target_size": [1024, 256]}),
    "anomalies": segmenter("STFPM", {"type": "Resize", "target_size": [256, 256]}),
}
