"""A model's running totals. They are kept for each batch, so they cost next to nothing for each request."""

from dataclasses import dataclass, field
from operator import add

from tensorgate.interface.prepared import RequestMeta

ROWS_BUCKETS = tuple(1 << power for power in range(13))


@dataclass
class ModelStats:
    """The counters of one model version. Times are summed over requests."""

    requests: int = 0
    rows: int = 0
    runs: int = 0
    failures: int = 0
    queue_seconds: float = 0
    compute_seconds: float = 0
    """The time in a worker, whatever it did there."""
    parse_seconds: float = 0
    steps_seconds: float = 0
    model_seconds: float = 0
    last_run: float = 0
    batches: list[int] = field(default_factory=lambda: [0] * (len(ROWS_BUCKETS) + 1))
    """How many runs had up to 1, 2, 4 and so on rows."""
    normalized: dict[str, int] = field(default_factory=dict)

    def count_run(self, requests: int, rows: int, seconds: float, ended: float) -> None:
        self.requests += requests
        self.runs += 1
        self.rows += rows
        self.compute_seconds += seconds * requests
        self.last_run = ended
        self.batches[min((rows - 1).bit_length(), len(ROWS_BUCKETS))] += 1

    def count_decoding(self, meta: RequestMeta, requests: int = 1) -> None:
        self.parse_seconds += meta.parse_seconds * requests
        self.steps_seconds += meta.steps_seconds * requests
        for kind in {kind for notes in meta.notes.values() for note in notes for kind in note.kinds}:
            self.normalized[kind] = self.normalized.get(kind, 0) + requests

    def __add__(self, other: ModelStats) -> ModelStats:
        """Returns the counters of two replicas as one."""
        sums = {key: n + vars(other)[key] for key, n in vars(self).items() if isinstance(n, int | float)}
        total, kinds = ModelStats(**sums), (self.normalized, other.normalized)
        total.last_run = max(self.last_run, other.last_run)
        total.batches = list(map(add, self.batches, other.batches, strict=True))
        total.normalized = {kind: sum(side.get(kind, 0) for side in kinds) for kind in kinds[0] | kinds[1]}
        return total
