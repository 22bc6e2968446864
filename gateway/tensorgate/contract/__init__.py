"""The tensor contract: turning the values that arrived into arrays that fit a model's specs."""
