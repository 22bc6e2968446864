"""Fixed limits on what a request may hold. Each is set well above real use."""

from contextvars import ContextVar

MAX_AXES = 32
MAX_JSON_DEPTH = 64
MAX_PARTS = 4096
MAX_PIXELS = 200_000_000
MAX_TENSOR_BYTES = 2 << 30

pixel_allowance = ContextVar("pixel_allowance", default=MAX_PIXELS)
"""Lower in a process that passes larger pictures on to another."""
