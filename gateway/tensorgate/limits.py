"""Fixed limits on what a request may hold. Each is set well above real use."""

from contextvars import ContextVar

from tensorgate.errors import TooLarge

MAX_AXES = 32
MAX_JSON_DEPTH = 64
MAX_PARTS = 4096
MAX_PIXELS = 200_000_000
MAX_QUEUED = 4096
MAX_QUEUED_BYTES = 1 << 30
MAX_TENSOR_BYTES = 2 << 30
MAX_TEXT_BYTES = 1 << 20
MAX_TEXTS = 16384

pixel_allowance = ContextVar("pixel_allowance", default=MAX_PIXELS)
"""Lower in a process that passes larger pictures on to another."""


def check_pixels(subject: str, height: int, width: int) -> None:
    if height * width > pixel_allowance.get():
        raise TooLarge(f"{subject} is {width}x{height}; the limit is {MAX_PIXELS // 10**6} megapixels")
