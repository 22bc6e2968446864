"""Steps on inputs and outputs, and the API for writing one. It runs wherever bodies are decoded."""

from tensorgate.fields import Count, Location, Number
from tensorgate.limits import check_pixels
from tensorgate.steps.base import Context, Frame, Parameter, Step, ragged_results
from tensorgate.steps.ctc import Ctc
from tensorgate.steps.geometry import Filter, HeightWidth, resized
from tensorgate.steps.labels import Labelled
from tensorgate.steps.probabilities import softmax

# In the groups of docs/plugins.md.
__all__ = [  # noqa: RUF022
    "Step", "Context", "Frame", "Parameter", "ragged_results",
    "Labelled", "Ctc",
    "Count", "Number", "Location", "HeightWidth", "Filter",
    "resized", "check_pixels", "softmax",
]  # fmt: skip
