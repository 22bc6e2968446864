"""Who may call the gateway."""

from __future__ import annotations

import hashlib
import hmac
import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

from tensorgate.config.schema import ServerConfig
from tensorgate.errors import Forbidden, Unauthorized, quote


class Access:
    def __init__(self, config: ServerConfig) -> None:
        self._digests = [_digest(key) for key in (config.auth.keys if config.auth else ())]
        self._allowed = {_hostname(host) or host for host in config.allowed_hosts}
        self._own_name = config.host.lower()

    def check(self, headers: Mapping[str, str]) -> None:
        if self._digests:
            self._check_key(headers.get("authorization", ""))
        else:
            self._check_browser(headers.get("host"), headers.get("origin"))

    def _check_key(self, authorization: str) -> None:
        scheme, _, key = authorization.partition(" ")
        digest = _digest(key.strip())
        matches = sum(hmac.compare_digest(digest, known) for known in self._digests)
        if scheme.lower() != "bearer" or not matches:
            raise Unauthorized("send a valid key as `Authorization: Bearer KEY`")

    def _check_browser(self, host: str | None, origin: str | None) -> None:
        """Without keys, any web page could post here, directly or through a name that it points at us."""
        remedy = "add it to `server.allowed_hosts`, or use keys"
        if host is not None and not self._is_ours(_hostname(host)):
            raise Forbidden(f"the host {quote(host)} is not allowed; {remedy}")
        if origin is not None:
            site = origin.partition("://")[2]
            if site.lower() != (host or "").lower() and _hostname(site) not in self._allowed:
                raise Forbidden(f"the origin {quote(origin)} is not allowed; {remedy}")

    def _is_ours(self, name: str) -> bool:
        if name in self._allowed or "*" in self._allowed or name in ("localhost", self._own_name):
            return True
        try:
            ipaddress.ip_address(name)  # an address cannot be rebound to us the way that a name can
        except ValueError:
            return False
        return True


def _digest(key: str) -> bytes:
    """Digests have one length, so comparing them does not reveal a key's."""
    return hashlib.sha256(key.encode()).digest()


def _hostname(authority: str) -> str:
    try:
        return urlsplit(authority if "://" in authority else f"//{authority}").hostname or ""
    except ValueError:
        return ""
