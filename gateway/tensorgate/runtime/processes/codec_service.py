"""The service of a codec worker: the gateway's own heavy work, done away from its event loop."""

import pkgutil
from typing import Any

from tensorgate.interface.interface import Interface, InterfaceSpec
from tensorgate.interface.prepared import Prepared
from tensorgate.interface.reader import prepare_body
from tensorgate.limits import MAX_PIXELS, ORDINARY_PIXELS, pixel_allowance
from tensorgate.registry import Registry
from tensorgate.tensors.dtypes import Tensors

KEPT_INTERFACES = 256


class CodecService:
    def __init__(self) -> None:
        pixel_allowance.set(ORDINARY_PIXELS)
        self._registry = Registry.discover(quiet=True)  # the gateway has reported broken plugins
        self._interfaces: dict[int, Interface] = {}

    def use(self, number: int, spec: InterfaceSpec | None, method: str, *arguments: Any) -> Any:
        """Calls a method below with an interface. The spec comes along when this worker lacks it."""
        if spec is not None:
            if len(self._interfaces) == KEPT_INTERFACES:
                self._interfaces.clear()
            self._interfaces[number] = Interface(spec, self._registry.steps)
        return getattr(self, method)(self._interfaces[number], *arguments)

    def with_all_pixels(self, method: str, *arguments: Any) -> Any:
        allowance = pixel_allowance.set(MAX_PIXELS)
        try:
            return getattr(self, method)(*arguments)
        finally:
            pixel_allowance.reset(allowance)

    def prepare(self, interface: Interface, read: str, options: dict[str, str], body: Any) -> Prepared:
        return prepare_body(read, options, body, interface)[1]

    def finish(self, interface: Interface, outputs: Tensors, sides: Tensors, parameters: Any) -> Tensors:
        return interface.finish(outputs, sides, parameters)

    def try_out(self, interface: Interface, runs: Any) -> InterfaceSpec:
        return interface.try_out(runs)

    def run_with(self, interface: Interface, function: str, *arguments: Any) -> Any:
        return self.run(function, interface, *arguments)

    def run(self, function: str, *arguments: Any) -> Any:
        return pkgutil.resolve_name(function)(*arguments)
