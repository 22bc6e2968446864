"""Where one request's time went. Only a request that is traced, or asks for its timing, has spans."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from time import perf_counter

Stages = list[tuple[str, float]]
"""Names with their seconds, in order."""


@dataclass(slots=True)
class Span:
    name: str
    start: float = field(default_factory=perf_counter)
    end: float = 0
    children: list[Span] = field(default_factory=list)
    attributes: dict[str, str | int] = field(default_factory=dict)
    error: str | None = None

    def begin(self, name: str) -> Span:
        self.children.append(child := Span(name))
        return child

    def finish(self, error: str | None = None) -> None:
        self.end, self.error = perf_counter(), error

    def lay_out(self, before_queue: Stages, after_queue: Stages) -> None:
        """Adds the stages of an answer that has just come. Whatever time they do not explain was waiting."""
        waited = perf_counter() - self.start - sum(seconds for _, seconds in (*before_queue, *after_queue))
        stages = [*before_queue, ("queue", max(waited, 0)), *after_queue] if after_queue else before_queue
        start = self.start
        for name, seconds in stages:
            self.children.append(Span(name, start, start := start + seconds))
        self.children.sort(key=lambda child: child.start)

    def durations(self, prefix: str = "") -> Iterator[tuple[str, float]]:
        """Yields the name and seconds of each ended span below this one, a stage's as `stage.model`."""
        for child in self.children:
            if child.end:
                yield prefix + child.name, child.end - child.start
                yield from child.durations(f"{prefix}{child.name}.")
