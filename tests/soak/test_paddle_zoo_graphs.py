"""A real graph of each task, from its toolkit's exporter, served with no config."""

import base64
import os
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from support.pictures import encoded
from support.zoo import REFERENCE, assert_same_result, picture, reference

pytestmark = pytest.mark.soak

CONFIGS = {
    "picodet": "PaddleDetection configs/picodet/picodet_xs_320_coco_lcnet.yml",
    "centernet": "PaddleDetection configs/centernet/centernet_mbv3_small_140e_coco.yml",
    "rotated": "PaddleDetection configs/rotate/ppyoloe_r/ppyoloe_r_crn_s_3x_dota.yml",
    "maskrcnn": "PaddleDetection configs/mask_rcnn/mask_rcnn_r50_fpn_1x_coco.yml",
    "solo": "PaddleDetection configs/solov2/solov2_r50_fpn_1x_coco.yml",
    "tinypose": "PaddleDetection configs/keypoint/tiny_pose/tinypose_128x96.yml",
    "higher": "PaddleDetection configs/keypoint/higherhrnet/higherhrnet_hrnet_w32_512.yml",
    "lcnet": "PaddleClas ppcls/configs/ImageNet/PPLCNet/PPLCNet_x0_25.yaml",
    "person": "PaddleClas ppcls/configs/PULC/person_attribute/PPLCNet_x1_0.yaml",
    "multilabel": "PaddleClas ppcls/configs/MultiLabelCOCO/MLDecoder/PP-LCNet_x1_0_ml_decoder_448.yaml",
    "seg": "PaddleSeg configs/pp_humanseg_lite/pp_humanseg_lite_mini_supervisely.yml",
    "table": "PaddleOCR configs/table/SLANet.yml",
    "seal": "PaddleOCR configs/det/PP-OCRv4/PP-OCRv4_mobile_seal_det.yml",
}


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("name", CONFIGS)
def test_a_real_export_answers_as_its_toolkit(name, toolkits_python, serve, tmp_path):
    toolkit, config = CONFIGS[name].split()
    folder = Path(os.environ.get("ZOO_GRAPHS", tmp_path)) / name
    if not folder.exists():
        checkout = Path(os.environ["ZOO_CHECKOUTS"]) / toolkit
        subprocess.run([toolkits_python, REFERENCE / "export_graph.py", checkout, config, folder], check=True)
    # With generated weights many scores nearly tie, so only the same kernels give the same choice.
    gateway = serve(
        {"models": {"same": {"path": folder, "options": {"onednn": False}, "threads": 1}, "usual": folder}}
    )
    pictures = [picture(375, 500), picture(333, 201)]
    files, outputs = (
        [("image", encoded(Image.fromarray(p))) for p in pictures],
        list(gateway.describe("same")["outputs"]),
    )
    reply = gateway.predict("same", files=files, params={"outputs": ",".join(outputs)})
    assert {len(rows) for rows in gateway.predict("usual", files=files).values()} == {2}
    with reference(toolkits_python) as ask:
        for row, pixels in enumerate(pictures):
            asked, ours = (
                ask(next(folder.glob("*.y*ml")), pixels),
                {key: rows[row] for key, rows in reply.items()},
            )
            assert "error" not in asked, asked["error"]
            if "mask" in ours:
                ours["mask"] = base64.b64decode(ours["mask"]["b64"])
            print(name, {key: len(value) for key, value in ours.items() if hasattr(value, "__len__")})
            assert_same_result(ours, pixels, asked, by_paddlex=False)
