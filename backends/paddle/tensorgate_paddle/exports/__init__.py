"""Reading the YAML file that a Paddle toolkit writes beside a model, as that model's inputs and outputs."""
