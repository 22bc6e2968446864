"""One request's way through one loaded model, from its body to its outputs."""
