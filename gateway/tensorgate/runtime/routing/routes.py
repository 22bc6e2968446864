"""A name that spreads its requests over other names."""

import hashlib
import math
import random
from bisect import bisect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

from tensorgate.config.schema import RouteConfig
from tensorgate.errors import GatewayError, LoadError, ModelFailed, Unavailable
from tensorgate.interface.description import Contract
from tensorgate.interface.interface import TOKEN_COUNT
from tensorgate.interface.reader import Reader
from tensorgate.runtime.requests import Endpoint, ReplyTo, ReplyToWrapper, Target
from tensorgate.runtime.routing.shadow import Shadow
from tensorgate.runtime.status import EndpointStatus, State
from tensorgate.tensors.spec import TensorSpec


class Route(Endpoint):
    def __init__(self, name: str, config: RouteConfig, find: Callable[[str], Endpoint]) -> None:
        self.name = name
        self.config = config
        self.failure: LoadError | None = None
        self.shadow = Shadow(find(config.shadow)) if config.shadow else None
        self._find = find
        self._contract: Contract | None = None

    def check(self, targets: Mapping[str, Contract | None]) -> None:
        """Raises `LoadError` if the targets that have loaded so far look different to a client."""
        loaded = {name: contract for name, contract in targets.items() if contract}
        looks = [(name, _look(contract)) for name, contract in loaded.items()]
        for name, look in looks[1:]:
            first, expected = looks[0]
            for part in sorted(look.keys() | expected.keys()):
                if look.get(part) != expected.get(part):
                    sides = (
                        f"{expected.get(part, 'absent')} in {first}, and {look.get(part, 'absent')} in {name}"
                    )
                    raise LoadError(f"its targets look different to a client: {part} is {sides}", ["split"])
        self._contract = next(iter(loaded.values()), self._contract)

    def for_headers(self, headers: Mapping[str, str]) -> Target:
        """Applies the rules and stickiness. They depend on the headers alone, so the result can be cached."""
        config = self.config
        weights = {name: weight for name, weight in config.split.items() if weight}
        if rule := next((rule for rule in config.rules if rule.matches(headers)), None):
            weights = {rule.to: 1}
        elif config.sticky and (user := headers.get(config.sticky)):
            weights = {min(weights, key=lambda name: _distance(self.name, name, user) / weights[name]): 1}
        fallback = self._find(config.fallback).for_headers(headers) if config.fallback else None
        targets = [
            (self._find(name).for_headers(headers), fallback if name != config.fallback else None)
            for name in weights
        ]
        return _Split(self, targets, list(accumulate(weights.values())))

    @cached_property
    def _plain(self) -> Target:
        return self.for_headers({})

    def submit(self, reader: Reader, body: Any, reply_to: ReplyTo) -> None:
        self._plain.submit(reader, body, reply_to)

    @property
    def ready(self) -> bool:
        covered = self.config.fallback is not None and self._find(self.config.fallback).ready
        return not self.failure and (
            covered or all(self._find(n).ready for n, w in self.config.split.items() if w)
        )

    @property
    def backlogged(self) -> bool:
        return any(self._find(name).backlogged for name in self.config.split)

    def status(self) -> EndpointStatus:
        details = self.config.model_dump(exclude_defaults=True)
        if self.shadow:
            details["shadow"] = {"model": self.config.shadow, **self.shadow.as_json()}
        if self.failure:
            return EndpointStatus(self.name, "route", "failed", error=str(self.failure), details=details)
        state: State = "ready" if self.ready else "unavailable"
        return EndpointStatus(self.name, "route", state, self._contract, details=details)


def _distance(route: str, target: str, user: str) -> float:
    """Scores a target by rendezvous hashing, with which a new weight moves the fewest users."""
    digest = hashlib.blake2b(f"{route}\0{target}\0{user}".encode(errors="replace"), digest_size=6).digest()
    return -math.log((int.from_bytes(digest, "big") + 0.5) / 2**48)


@dataclass(frozen=True, slots=True)
class _Split:
    """Draws a target for each request, by weight."""

    route: Route
    targets: list[tuple[Target, Target | None]]
    """Each target comes with its fallback."""
    bounds: list[float]

    def submit(self, reader: Reader, body: Any, reply_to: ReplyTo) -> None:
        route, bounds = self.route, self.bounds
        if route.failure:
            reply_to.reject(Unavailable(f"route '{route.name}' failed to load; see the gateway's log"))
            return
        target, fallback = self.targets[bisect(bounds, random.random() * bounds[-1], 0, len(bounds) - 1)]
        if route.shadow is not None:
            reply_to = route.shadow.follow(route, reader, body, reply_to)
        target.submit(
            reader, body, reply_to if fallback is None else _FallingBack(reply_to, fallback, reader, body)
        )


@dataclass(slots=True)
class _FallingBack(ReplyToWrapper):
    fallback: Target
    reader: Reader
    body: Any

    def reject(self, error: GatewayError) -> None:
        # Not a request that killed or hung a worker: it would do the same to the fallback.
        if isinstance(error, Unavailable | ModelFailed):
            self.fallback.submit(self.reader, self.body, self.reply_to)
        else:
            self.reply_to.reject(error)


def _look(contract: Contract) -> dict[str, str]:
    """Returns what a client can tell about a target once normalization has evened out dtypes and layouts."""
    look = {
        f"output '{name}'": _tensor_look(spec, False)
        for name, spec in contract.outputs.items()
        if name != TOKEN_COUNT or not spec.optional
    }
    for name, entry in contract.inputs.items():
        look[f"input '{name}'"] = _tensor_look(entry.tensor, True) if entry.kind == "tensor" else entry.kind
        if entry.kind == "tensor" and entry.tensor.columns:  # a bare array is read in this order
            look[f"input '{name}'"] += f" of {', '.join(entry.tensor.columns)}"
    return look


def _tensor_look(spec: TensorSpec, is_input: bool) -> str:
    dims = [str(dim) if isinstance(dim, int) else "any" for dim in spec.shape]
    if is_input and (layout := spec.layout or "").endswith("C"):
        dims.insert(layout.startswith("N"), dims.pop())
    return (
        f"{'json' if spec.is_json else 'bytes' if spec.dtype == 'bytes' else 'numbers'} [{', '.join(dims)}]"
    )
