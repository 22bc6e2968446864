"""Prints, as JSON, the lines that rapidocr reads on each picture file that is named after its batch size."""

import json
import sys

from rapidocr_paddle import RapidOCR

read = RapidOCR(rec_batch_num=int(sys.argv[1]))
print(json.dumps([[text for _, text, _ in read(file)[0] or ()] for file in sys.argv[2:]]))
