"""Who may call the gateway. Every protocol and transport asks this one object."""

import hashlib
import hmac
import ipaddress
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from tensorgate.config.server import KeyConfig
from tensorgate.errors import BadRequest, Forbidden, GatewayError, RateLimited, Unauthorized, quote
from tensorgate.fields import read_duration
from tensorgate.interface.reader import Reader
from tensorgate.observe.logs import keep_secret
from tensorgate.observe.visits import new_id
from tensorgate.runtime.calls import Admission, Caller, Endpoint, Target
from tensorgate.runtime.deadlines import WithDeadline
from tensorgate.runtime.gateway import Gateway

Headers = Mapping[str, str]

EVERY_MODEL = "*"
DEADLINE_HEADER = "tensorgate-deadline"


class _Grant:
    def __init__(self, secret: str, config: KeyConfig) -> None:
        self.digest = _digest(secret)
        self.name = new_id()
        self.models = config.models
        self.rate = config.rate
        self._drawn = 0
        self._tokens: float = max(config.rate or 0, 1)
        self._filled = time.monotonic()

    def spend(self) -> GatewayError | None:
        """The refusal, if the key is past its rate."""
        if self._drawn or self._draw():
            self._drawn -= 1
            return None
        return RateLimited(f"this key's limit is {self.rate:g} requests a second")

    def _draw(self) -> bool:
        """From a bucket that holds one second's worth. At a high rate, one draw serves many requests."""
        assert self.rate is not None
        now = time.monotonic()
        self._tokens = min(self._tokens + (now - self._filled) * self.rate, max(self.rate, 1))
        self._filled = now
        self._drawn = int(min(self._tokens, max(self.rate / 100, 1)))
        self._tokens -= self._drawn
        return self._drawn > 0


@dataclass(frozen=True, slots=True)
class _Metered:
    target: Target
    grant: _Grant

    def submit(self, reader: Reader, body: Any, caller: Caller) -> None:
        if refusal := self.grant.spend():
            caller.reject(refusal)
        else:
            self.target.submit(reader, body, caller)


class Access:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._update()
        gateway.on_reload.append(self._update)

    def _update(self) -> None:
        config = self._gateway.config.server
        self._grants = [_Grant(secret, key) for key in config.keys for secret in key.secrets()]
        self._admins = [_Grant(secret, key) for key in config.admin_keys for secret in key.secrets()]
        keep_secret(secret for key in (*config.keys, *config.admin_keys) for secret in key.secrets())
        self._allowed = {_hostname(host) or host for host in config.allowed_hosts}
        self._origins = config.cors
        self._own_name = config.host.lower()

    def check(self, headers: Headers, name: str | None = None) -> _Grant | None:
        """`name` is the model that the request is about, or `EVERY_MODEL`."""
        if not self._grants:
            self._check_browser(headers.get("host"), headers.get("origin"))
            return None
        grant = _matching(self._grants + self._admins, headers)
        if name is not None and grant.models is not None and name not in grant.models:
            raise Forbidden(f"this key is only for {', '.join(grant.models)}")
        return grant

    def check_admin(self, headers: Headers) -> None:
        if not self._admins:
            raise Forbidden("management calls are off; `server.admin_keys` turns them on")
        _matching(self._admins, headers)

    def gate(self, endpoint: Endpoint, headers: Headers) -> Admission:
        grant = self.check(headers, endpoint.name)
        target = endpoint.for_headers(headers)
        if (deadline := headers.get(DEADLINE_HEADER)) is not None:
            try:
                target = WithDeadline(target, read_duration(deadline))
            except ValueError:
                raise BadRequest(f"the deadline {quote(deadline)} is not a duration such as 500ms") from None
        return Admission(
            _Metered(target, grant) if grant and grant.rate else target, grant.name if grant else None
        )

    def _check_browser(self, host: str | None, origin: str | None) -> None:
        """Without keys, any web page could post here, directly or through a name that it points at us."""
        if host is not None and not self._is_ours(_hostname(host)):
            raise Forbidden(
                f"the host {quote(host)} is not allowed; add it to `server.allowed_hosts`, or use keys"
            )
        if origin is not None and not {origin.lower(), "*"} & {*self._origins}:
            site = origin.partition("://")[2]
            if site.lower() != (host or "").lower() and _hostname(site) not in self._allowed:
                raise Forbidden(f"the origin {quote(origin)} is not allowed; add it to `server.cors`")

    def _is_ours(self, name: str) -> bool:
        if name in self._allowed or "*" in self._allowed or name in ("localhost", self._own_name):
            return True
        try:
            ipaddress.ip_address(name)  # an address cannot be rebound to us the way that a name can
        except ValueError:
            return False
        return True


def _matching(grants: list[_Grant], headers: Headers) -> _Grant:
    scheme, _, key = headers.get("authorization", "").partition(" ")
    digest = _digest(key.strip())
    matches = [grant for grant in grants if hmac.compare_digest(digest, grant.digest)]
    if scheme.lower() != "bearer" or not matches:
        raise Unauthorized("send a valid key as `Authorization: Bearer KEY`")
    return matches[0]


def _digest(key: str) -> bytes:
    """Digests have one length, so comparing them does not reveal a key's."""
    return hashlib.sha256(key.encode()).digest()


def _hostname(authority: str) -> str:
    try:
        return urlsplit(authority if "://" in authority else f"//{authority}").hostname or ""
    except ValueError:
        return ""
