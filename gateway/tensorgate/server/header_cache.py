"""A cache of what has been worked out from a request's headers, since clients repeat them."""

from collections.abc import Hashable, Mapping

from tensorgate.observe.request_record import ONE_OFF_HEADERS
from tensorgate.runtime.gateway import Gateway

_MAX_KNOWN = 2048


class HeaderCache[Value](dict[Hashable, Value]):
    """A dict with a size limit, which is emptied whenever the catalog or the keys change."""

    def __init__(self, gateway: Gateway) -> None:
        gateway.on_reload.append(self.clear)

    def keep(self, key: Hashable, headers: Mapping[str, str], value: Value) -> Value:
        if not headers.keys() & ONE_OFF_HEADERS:
            if len(self) == _MAX_KNOWN:
                self.clear()
            self[key] = value
        return value
