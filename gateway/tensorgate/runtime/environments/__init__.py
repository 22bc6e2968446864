"""Finding or building the Python environment that a model's workers run in."""
