"""A reference to an endpoint that stays valid through reloads."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from tensorgate.errors import NotFound
from tensorgate.interface.reader import Reader
from tensorgate.runtime.catalog.catalog import Catalog
from tensorgate.runtime.requests import Endpoint, ReplyTo, Target
from tensorgate.runtime.status import EndpointStatus


class EndpointRef(Endpoint):
    """Stands for `name` or `name@version`, so that a request which is on its way follows a reload."""

    def __init__(self, target: str, catalog: Callable[[], Catalog]) -> None:
        self.name = target.partition("@")[0]
        self._target = target
        self._catalog = catalog
        self._found: Endpoint | None = None

    def forget(self) -> None:
        self._found = None

    def submit(self, reader: Reader, body: Any, reply_to: ReplyTo) -> None:
        if self._found is None:
            try:
                self._found = self._catalog().find(self._target)
            except NotFound as error:
                reply_to.reject(error)
                return
        self._found.submit(reader, body, reply_to)

    def for_headers(self, headers: Mapping[str, str]) -> Target:
        route = self._catalog().routes.get(self.name)
        return route.for_headers(headers) if route else self

    @property
    def _endpoint(self) -> Endpoint | None:
        try:
            return self._catalog().find(self._target)
        except NotFound:
            return None

    @property
    def ready(self) -> bool:
        return (endpoint := self._endpoint) is not None and endpoint.ready

    @property
    def backlogged(self) -> bool:
        return (endpoint := self._endpoint) is not None and endpoint.backlogged

    def status(self) -> EndpointStatus:
        status = self._catalog().find(self._target).status()
        return replace(status, reload_error=status.reload_error or self._catalog().reload_error)
