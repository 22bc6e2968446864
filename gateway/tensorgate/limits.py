"""Fixed limits on what a request may hold. Each is set well above real use."""

from contextvars import ContextVar

from tensorgate.errors import Overloaded, TooLarge

MAX_ARRIVING_BYTES = 1 << 30
MAX_AXES = 32
MAX_BATCHES = 65_536
MAX_CSV_COLUMNS = 1 << 20
MAX_DOCUMENT_PIXELS = 10_000_000_000
MAX_HEAD_BYTES = 64 << 10
MAX_JSON_DEPTH = 64
MAX_JSON_INPUT_BYTES = 16 << 20
MAX_PAGES = 2000
MAX_PARTS = 4096
MAX_PICTURES = 65_536
MAX_PIXELS = 200_000_000
MAX_QUEUED = 4096
MAX_QUEUED_BYTES = 1 << 30
MAX_ROWS = 1 << 24
MAX_SEQUENCES = 1 << 18
MAX_STRINGS = 1 << 20
MAX_TENSOR_BYTES = 2 << 30
MAX_TEXT_BYTES = 1 << 20
MAX_TEXTS = 16384
MIN_BYTES_A_SECOND = 1024

ORDINARY_PIXELS = 50_000_000
"""Larger pictures are decoded one at a time."""

pixel_allowance = ContextVar("pixel_allowance", default=MAX_PIXELS)
"""The most pixels that this process decodes. It is lower where larger pictures are passed on."""


class TooManyPixels(TooLarge):
    """A picture is within the limit, but too large for this process. No client is told this."""

    code = "too_many_pixels"


def check_count(count: int, things: str, limit: int) -> None:
    """Refuses too many things, before they are built: each costs far more than its text."""
    if count > limit:
        raise TooLarge(f"the request has {count} {things} or more; the limit is {limit}")


def check_pixels(subject: str, height: int, width: int) -> None:
    if height * width > pixel_allowance.get():
        kind = TooLarge if height * width > MAX_PIXELS else TooManyPixels
        raise kind(f"{subject} is {width}x{height}; the limit is {MAX_PIXELS // 10**6} megapixels")


def leave_to_a_codec_worker(work: str) -> None:
    """Passes on work that may be long, or needs a library that a model's own environment lacks."""
    if pixel_allowance.get() < ORDINARY_PIXELS:
        raise TooManyPixels(f"only a codec worker {work}")


def full_queue(kind: str, name: str, requests: int, size: int) -> Overloaded | None:
    """Returns the refusal for one more request, if this many of this size are waiting already."""
    if requests < MAX_QUEUED and size < MAX_QUEUED_BYTES:
        return None
    limit = f"{MAX_QUEUED} requests or {MAX_QUEUED_BYTES >> 20} MiB"
    return Overloaded(f"the queue of {kind} '{name}' is at its limit of {limit}")
