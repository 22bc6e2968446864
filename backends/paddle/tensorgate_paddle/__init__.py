"""The Paddle backend, on the analysis predictor."""
