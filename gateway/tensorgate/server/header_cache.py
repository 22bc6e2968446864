"""What requests' headers mean. Clients repeat them, so each set is worked out once."""

from collections.abc import Hashable, Mapping

from tensorgate.observe.request_record import ONE_OFF_HEADERS
from tensorgate.runtime.gateway import Gateway

_MAX_KNOWN = 2048


class HeaderCache[Meaning](dict[Hashable, Meaning]):
    def __init__(self, gateway: Gateway) -> None:
        gateway.on_reload.append(self.clear)

    def keep(self, key: Hashable, headers: Mapping[str, str], meaning: Meaning) -> Meaning:
        if not headers.keys() & ONE_OFF_HEADERS:
            if len(self) == _MAX_KNOWN:
                self.clear()
            self[key] = meaning
        return meaning
