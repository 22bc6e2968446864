"""A name that spreads its requests over models."""

from __future__ import annotations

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
from tensorgate.runtime.calls import Answer, Caller, Endpoint, Form


class Route:
    def __init__(self, name: str, config: RouteConfig, find: Callable[[str], Endpoint]) -> None:
        self.name = name
        self.failure: LoadError | None = None
        self._config = config
        self._find = find
        self._bounds = list(accumulate(filter(None, config.split.values())))

    @cached_property
    def _targets(self) -> list[Endpoint]:
        return [self._find(target) for target, weight in self._config.split.items() if weight]

    @cached_property
    def _fallback(self) -> Endpoint | None:
        return self._find(self._config.fallback) if self._config.fallback else None

    @cached_property
    def _members(self) -> list[Endpoint]:
        return [
            self._find(name) for name in dict.fromkeys([*self._config.split, self._config.fallback]) if name
        ]

    def check(self) -> None:
        """Compares the targets that have loaded so far. Call it whenever another has."""
        looks = [
            (member.name, _look(facts))
            for member in self._members
            if "inputs" in (facts := member.describe())
        ]
        for name, look in looks[1:]:
            first, expected = looks[0]
            for part in sorted(look.keys() | expected.keys()):
                if look.get(part) != expected.get(part):
                    sides = (
                        f"{expected.get(part, 'absent')} in {first}, and {look.get(part, 'absent')} in {name}"
                    )
                    self.failure = LoadError(
                        f"its targets look different to a client: {part} is {sides}", ["split"]
                    )
                    return

    @property
    def ready(self) -> bool:
        covered = self._fallback is not None and self._fallback.ready
        return not self.failure and (covered or all(target.ready for target in self._targets))

    def submit(self, reader: Reader, body: Any, caller: Caller) -> None:
        if self.failure:
            caller.reject(Unavailable(f"route '{self.name}': {self.failure}"))
            return
        target = self._targets[
            bisect(self._bounds, random.random() * self._bounds[-1], 0, len(self._bounds) - 1)
        ]
        if self._fallback is not None and self._fallback is not target:
            caller = _FallingBack(caller, self._fallback, reader, body)
        target.submit(reader, body, caller)

    def describe(self) -> dict[str, Any]:
        state = "failed" if self.failure else "ready" if self.ready else "unavailable"
        facts = {
            "name": self.name,
            "kind": "route",
            "state": state,
            **self._config.model_dump(exclude_none=True),
        }
        if self.failure:
            return facts | {"error": str(self.failure)}
        loaded = next((found for member in self._members if "inputs" in (found := member.describe())), {})
        return facts | {key: loaded[key] for key in ("inputs", "outputs", "example") if key in loaded}


@dataclass(slots=True)
class _FallingBack:
    caller: Caller
    fallback: Endpoint
    reader: Reader
    body: Any

    @property
    def gone(self) -> bool:
        return self.caller.gone

    def resolve(self, answer: Answer, form: Form, row: int) -> None:
        self.caller.resolve(answer, form, row)

    def reject(self, error: GatewayError) -> None:
        # Not a request that killed or hung a worker: it would do the same to the fallback.
        if isinstance(error, Unavailable | ModelFailed):
            self.fallback.submit(self.reader, self.body, self.caller)
        else:
            self.caller.reject(error)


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
