"""What an endpoint says about itself. `GET /models` shows it as JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Required, TypedDict

from tensorgate.errors import without_paths
from tensorgate.interface.description import Contract
from tensorgate.runtime.stats import ModelStats

State = Literal["loading", "ready", "restarting", "crashing", "failed", "unloaded", "unavailable"]


class EngineChoice(TypedDict, total=False):
    """Which engine runs a model, and why. docs/engines.md explains the keys."""

    name: Required[str]
    precision: str
    speed_up: dict[str, float]
    difference: float
    accepts: dict[str, Any]
    passed_over: dict[str, str]


@dataclass(frozen=True)
class Batching:
    enabled: bool
    max_size: int | None
    reason: str


@dataclass(frozen=True)
class Decoding:
    in_worker: bool
    reason: str | None
    """Why codec workers decode its heavy bodies, where its own workers do not."""


@dataclass(frozen=True)
class Running:
    """What is known of a model version while it is loaded."""

    batching: Batching
    python: str
    decoding: Decoding
    workers: Sequence[int]
    threads: int
    restarts: int
    queued: int
    notes: Sequence[str]
    statistics: ModelStats
    inferred: Mapping[str, Any]
    """The config that its own files gave. It has paths, so clients do not see it."""


@dataclass(frozen=True)
class EndpointStatus:
    name: str
    kind: Literal["model", "route", "pipeline"]
    state: State
    contract: Contract | None = None
    """It is not known until the first load."""
    error: str | None = None
    reload_error: str | None = None
    version: str | None = None
    versions: Sequence[str] | None = None
    backend: str | None = None
    engine: EngineChoice | None = None
    running: Running | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    """JSON that is only ever shown, such as a route's split or a cluster's replicas."""

    def as_json(self) -> dict[str, Any]:
        fields = {key: value for key, value in vars(self).items() if value is not None}
        fields |= fields.pop("details")
        fields |= fields.pop("contract").as_json() if self.contract else {}
        fields |= asdict(replace(fields.pop("running"), inferred={})) if self.running else {}
        fields.pop("inferred", None)
        return fields


def first_line(failure: object) -> str | None:
    """Returns what clients may see of a failure. Its further lines are a worker's output, for the log."""
    return without_paths(str(failure).partition("\n")[0]) if failure else None
