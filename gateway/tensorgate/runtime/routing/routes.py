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
from tensorgate.interface.reader import Reader
from tensorgate.runtime.requests import Endpoint, ReplyTo, ReplyToWrapper, Target
from tensorgate.runtime.routing.shadow import Shadow


class Route:
    def __init__(self, name: str, config: RouteConfig, find: Callable[[str], Endpoint]) -> None:
        self.name = name
        self.config = config
        self.failure: LoadError | None = None
        self.shadow = Shadow(find(config.shadow)) if config.shadow else None
        self._find = find
        self._contract: dict[str, Any] = {}

    def check(self, targets: Mapping[str, Mapping[str, Any]]) -> None:
        """Compares the targets that have loaded so far. Raises `LoadError`."""
        loaded = {name: facts for name, facts in targets.items() if "inputs" in facts}
        looks = [(name, _look(facts)) for name, facts in loaded.items()]
        for name, look in looks[1:]:
            first, expected = looks[0]
            for part in sorted(look.keys() | expected.keys()):
                if look.get(part) != expected.get(part):
                    sides = (
                        f"{expected.get(part, 'absent')} in {first}, and {look.get(part, 'absent')} in {name}"
                    )
                    raise LoadError(f"its targets look different to a client: {part} is {sides}", ["split"])
        for facts in list(loaded.values())[:1]:
            self._contract = {key: facts[key] for key in ("inputs", "outputs", "example")}

    def for_headers(self, headers: Mapping[str, str]) -> Target:
        """Rules and stickiness depend on the headers alone, so they are settled once for all alike."""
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

    def describe(self) -> dict[str, Any]:
        state = "failed" if self.failure else "ready" if self.ready else "unavailable"
        facts = {
            "name": self.name,
            "kind": "route",
            "state": state,
            **self.config.model_dump(exclude_defaults=True),
        }
        if self.shadow:
            facts["shadow"] = {"model": self.config.shadow, **self.shadow.describe()}
        return facts | ({"error": str(self.failure)} if self.failure else self._contract)


def _distance(route: str, target: str, user: str) -> float:
    """Rendezvous hashing: the same in every process, and a new weight moves the fewest users."""
    digest = hashlib.blake2b(f"{route}\0{target}\0{user}".encode(errors="replace"), digest_size=6).digest()
    return -math.log((int.from_bytes(digest, "big") + 0.5) / 2**48)


@dataclass(frozen=True, slots=True)
class _Split:
    route: Route
    targets: list[tuple[Target, Target | None]]
    """Each with its fallback."""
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


def _look(facts: Mapping[str, Any]) -> dict[str, str]:
    """What a client can tell about a target once normalization has evened out dtypes and layouts."""
    look = {}
    for name, entry in facts["inputs"].items():
        look[f"input '{name}'"] = _tensor_look(entry, True) if entry["kind"] == "tensor" else entry["kind"]
    for name, entry in facts["outputs"].items():
        look[f"output '{name}'"] = _tensor_look(entry, False)
    return look


def _tensor_look(tensor: Mapping[str, Any], is_input: bool) -> str:
    dims = [str(dim) if isinstance(dim, int) else "any" for dim in tensor["shape"]]
    if is_input and (layout := tensor.get("layout", "")).endswith("C"):
        dims.insert(layout.startswith("N"), dims.pop())
    kind = "bytes" if tensor["dtype"] == "bytes" else "numbers"
    return f"{kind} [{', '.join(dims)}]"
