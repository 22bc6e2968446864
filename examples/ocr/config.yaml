# OCR_MODELS is a folder with PaddleOCR's PP-OCRv4 inference models, and OCR_KEYS is its ppocr_keys_v1.txt.
# curl localhost:8000/models/ocr/predict --data-binary @page.jpg
pipelines:
  ocr:
    template: ocr
    detection:
      path: ${OCR_MODELS}/ch_PP-OCRv4_det_infer
      step_options: {normalize: {mean: 0.5, std: 0.5}}   # as in rapidocr, like the settings below
    recognition: ${OCR_MODELS}/ch_PP-OCRv4_rec_infer
    orientation: ${OCR_MODELS}/ch_ppocr_mobile_v2_cls_infer
    characters: ${OCR_KEYS}
    # The rest is optional. These settings find more small print than PaddleX's.
    side: 736
    max_side: 2000
    box_threshold: 0.5
    unclip: 1.6
    dilate: true
    orientation_score: 0.9
    min_score: 0.5
