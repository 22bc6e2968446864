"""Who may call the gateway. Every protocol and transport asks this one object."""

import hashlib
import ipaddress
import time
from collections.abc import Mapping
from urllib.parse import urlsplit

from tensorgate.errors import (
    Forbidden,
    GatewayError,
    NotFound,
    RateLimited,
    Unauthorized,
    quote,
    suggest,
)
from tensorgate.observe.request_record import new_id
from tensorgate.runtime.gateway import Gateway
from tensorgate.runtime.keyring import Key

Headers = Mapping[str, str]

EVERY_MODEL = "*"

_SEND_A_KEY = "send a valid key as `Authorization: Bearer KEY`"


class Grant:
    """What one key may do, and how much of its rate is left."""

    def __init__(self, key: Key) -> None:
        self.name = new_id()
        self.models = key.models
        self.rate = key.rate
        self._drawn = 0
        self._tokens: float = max(key.rate or 0, 1)
        self._filled = time.monotonic()

    def spend(self) -> GatewayError | None:
        """Counts a request, and returns the refusal if the key is past its rate."""
        if self._drawn or self._draw():
            self._drawn -= 1
            return None
        return RateLimited(f"this key's limit is {self.rate:g} requests a second")

    def _draw(self) -> bool:
        """Takes tokens from a bucket of one second's worth. At a high rate, it takes many at once."""
        assert self.rate is not None
        now = time.monotonic()
        self._tokens = min(self._tokens + (now - self._filled) * self.rate, max(self.rate, 1))
        self._filled = now
        self._drawn = int(min(self._tokens, max(self.rate / 100, 1)))
        self._tokens -= self._drawn
        return self._drawn > 0


class Access:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._grants: dict[Key, Grant] = {}
        self._update()
        gateway.on_reload.append(self._update)

    def _update(self) -> None:
        config, keys = self._gateway.config.server, self._gateway.keyring.keys
        self._grants = {key: self._grants.get(key) or Grant(key) for key in keys}
        self._names = {grant.name for grant in self._grants.values()}
        # Looking up a digest takes a time that says nothing about the key. A key's first entry counts.
        self._by_digest = {_digest(key.secret): self._grants[key] for key in reversed(keys)}
        self._admin_digests = {_digest(key.secret) for key in keys if key.is_admin}
        self._allowed = {_hostname(host) or host for host in config.allowed_hosts}
        self._origins = config.cors
        self._own_name = config.host.lower()

    def check(self, headers: Headers, name: str | None = None) -> Grant | None:
        """Raises unless the request may ask about `name`, which is a model or `EVERY_MODEL`."""
        if self._gateway.keyring.is_open:
            self._check_browser(headers.get("host"), headers.get("origin"))
            return None
        if (grant := self._by_digest.get(_sent_digest(headers))) is None:
            raise Unauthorized(_SEND_A_KEY)
        if name is not None and grant.models is not None:
            if name not in grant.models:
                raise Forbidden(f"this key is only for {', '.join(grant.models) or 'no model'}")
            if name not in (
                served := self._gateway.catalog.endpoints
            ):  # the catalog's hint would name others
                own = [model for model in grant.models if model in served]
                raise NotFound(f"no model {quote(name)}; {suggest(name, own)}")
        return grant

    def check_again(self, key_name: str | None) -> None:
        """Raises if a key has been revoked while its request's body arrived."""
        if not (self._gateway.keyring.is_open or key_name in self._names):
            raise Unauthorized(_SEND_A_KEY)

    def check_admin(self, headers: Headers) -> None:
        if _sent_digest(headers) in self._admin_digests:
            return
        if not self._gateway.config.server.admin_keys:
            raise Forbidden("management calls are off; `server.admin_keys` turns them on")
        raise Unauthorized(_SEND_A_KEY)

    def _check_browser(self, host: str | None, origin: str | None) -> None:
        """Refuses other sites' web pages, which could otherwise post to a gateway without keys."""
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


def _sent_digest(headers: Headers) -> bytes:
    scheme, _, key = headers.get("authorization", "").partition(" ")
    return _digest(key.strip(" \t")) if scheme.lower() == "bearer" else b""


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()


def _hostname(authority: str) -> str:
    try:
        return urlsplit(authority if "://" in authority else f"//{authority}").hostname or ""
    except ValueError:
        return ""
