"""A model's running totals. They are kept for each batch, so they cost next to nothing for each request."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from tensorgate.observe.spans import DecodeTimes

ROWS_BUCKETS = tuple(1 << power for power in range(13))

# By a part of their wording. Notes quote sizes that clients choose, so they cannot be labels themselves.
_KINDS = {
    "cast ": "cast",
    "made native": "contiguous",
    "added the batch": "batch_axis",
    "transposed ": "transpose",
    "added axis": "axis",
    "reshaped ": "reshape",
    "read ": "text_to_numbers",
    "decoded ": "decode",
    "turned upright": "upright",
    "laid on white": "transparency",
    "converted N": "transpose",
    "converted H": "transpose",
    "converted C": "transpose",
    " to rgb": "color",
    " to bgr": "color",
    " to gray": "color",
    "tokenized, ": "tokenize",
    "; cut to ": "truncate",
}


@dataclass(slots=True)
class ModelStats:
    """Times are summed over requests."""

    requests: int = 0
    rows: int = 0
    runs: int = 0
    failures: int = 0
    queue_seconds: float = 0
    compute_seconds: float = 0
    """In a worker, whatever it did."""
    parse_seconds: float = 0
    steps_seconds: float = 0
    model_seconds: float = 0
    last_run: float = 0
    batches: list[int] = field(default_factory=lambda: [0] * (len(ROWS_BUCKETS) + 1))
    """How many runs had up to 1, 2, 4 and so on rows."""
    normalized: dict[str, int] = field(default_factory=dict)

    def count_run(self, rows: int) -> None:
        self.runs += 1
        self.rows += rows
        self.batches[min((rows - 1).bit_length(), len(ROWS_BUCKETS))] += 1

    def count_reading(self, reading: DecodeTimes, kinds: tuple[str, ...], requests: int) -> None:
        self.parse_seconds += reading.parse * requests
        self.steps_seconds += reading.steps * requests
        for kind in kinds:
            self.normalized[kind] = self.normalized.get(kind, 0) + requests


def kinds_of(notes: Mapping[str, list[str]]) -> tuple[str, ...]:
    return _kinds_in("\n".join([note for done in notes.values() for note in done]))


@lru_cache(maxsize=256)
def _kinds_in(text: str) -> tuple[str, ...]:
    return tuple({kind for words, kind in _KINDS.items() if words in text})
