"""Models of transformers, sentence-transformers and timm, with the steps and the APIs of their tasks."""
