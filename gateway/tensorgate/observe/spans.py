"""Where one request's time went. Only a request that is traced, or asks for its timing, has spans."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from time import perf_counter
from typing import NamedTuple


class DecodeTimes(NamedTuple):
    """The seconds that it took to turn a body into tensors."""

    parse: float = 0
    steps: float = 0
    after_queue: bool = False
    """The model's own worker read it."""


class RunTimes(NamedTuple):
    """The seconds that a request's batch took in the model, and then in its outputs' steps."""

    model: float = 0
    steps: float = 0


@dataclass(slots=True)
class Span:
    name: str
    start: float = field(default_factory=perf_counter)
    end: float = 0
    children: list[Span] = field(default_factory=list)
    facts: dict[str, str | int] = field(default_factory=dict)
    error: str | None = None

    def begin(self, name: str) -> Span:
        self.children.append(child := Span(name))
        return child

    def finish(self, error: str | None = None) -> None:
        self.end, self.error = perf_counter(), error

    def lay_out(self, reading: DecodeTimes, run: RunTimes) -> None:
        """Adds the stages of an answer that has just come. Whatever time they do not explain was waiting."""
        stages = [("parse", reading.parse), ("steps", reading.steps)]
        if run.model:
            stages += [("model", run.model), *[("output-steps", run.steps)] * bool(run.steps)]
            waited = perf_counter() - self.start - sum(seconds for _, seconds in stages)
            stages.insert(0 if reading.after_queue else 2, ("queue", max(waited, 0)))
        start = self.start
        for name, seconds in stages:
            self.children.append(Span(name, start, start := start + seconds))
        self.children.sort(key=lambda child: child.start)

    def durations(self, prefix: str = "") -> Iterator[tuple[str, float]]:
        """Of everything below this span that has ended, with a pipeline's stages as `stage.model`."""
        for child in self.children:
            if child.end:
                yield prefix + child.name, child.end - child.start
                yield from child.durations(f"{prefix}{child.name}.")
