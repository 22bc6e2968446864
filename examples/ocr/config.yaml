# OCR_MODELS is a folder with PaddleOCR's PP-OCRv4 inference models, and OCR_KEYS is its ppocr_keys_v1.txt.
# curl localhost:8000/models/ocr/predict --data-binary @page.jpg
models:
  ocr-det:
    path: ${OCR_MODELS}/ch_PP-OCRv4_det_infer
    inputs:
      image:
        image: {color: bgr}
        steps:
          - resize: {min: 128, max: 1280, multiple: 32, filter: opencv-bilinear}
          - scale: 1/255
          - normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
    outputs:
      map:
        steps: [text_boxes]

  crop-lines:
    path: crop.py:crop_lines
    inputs:
      image: {dtype: uint8, shape: [batch, height, width, 3], layout: NHWC, image: {color: rgb}}
      boxes: {dtype: float32, shape: [batch, count, 4, 2], ragged: true}
    outputs:
      lines: {dtype: uint8, shape: [lines, line_height, line_width, 3]}
      boxes: {dtype: float32, shape: [lines, 4, 2]}

  ocr-rec:
    path: ${OCR_MODELS}/ch_PP-OCRv4_rec_infer
    inputs:
      line:
        image: {color: bgr}
        steps:
          - resize: {height: 48, max: 3200, round: up, filter: opencv-bilinear}
          - scale: 1/255
          - normalize: {mean: 0.5, std: 0.5}
          - pad: {size: [48, 320], multiple: [1, 80]}   # few widths, so that lines share batches
    outputs:
      scores:
        steps:
          - ctc: ${OCR_KEYS}

pipelines:
  ocr:
    inputs: [image]
    stages:
      det: {model: ocr-det, inputs: {image: image}}
      crop: {model: crop-lines, inputs: {image: image, boxes: det.boxes}}
      rec: {model: ocr-rec, inputs: {line: crop.lines}}
    outputs: {text: rec.text, score: rec.score, boxes: crop.boxes}
