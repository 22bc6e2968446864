"""The `ocr` pipeline template, and the plain models that join its stages."""
