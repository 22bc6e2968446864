"""Admitting a predict request. Every protocol and transport does so here, before it reads the body."""

from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from tensorgate.errors import BadRequest, GatewayError, quote
from tensorgate.fields import read_duration
from tensorgate.interface.reader import Reader
from tensorgate.observe.request_record import RecordingOptions, RequestRecord
from tensorgate.protocols.dialects import check_body_size, reader_for
from tensorgate.protocols.http import Dialect, Headers, RequestPlan
from tensorgate.runtime.dispatch.deadlines import WithDeadline
from tensorgate.runtime.gateway import Gateway
from tensorgate.runtime.requests import ReplyTo, Target
from tensorgate.server.access import Access, Grant

DEADLINE_HEADER = "tensorgate-deadline"


class Admitted(NamedTuple):
    """The way in for requests with certain headers."""

    target: Target
    recording: RecordingOptions
    key_name: str | None
    """It stands for the key that they carry, and reveals nothing of it."""


@dataclass(frozen=True)
class Admission:
    gateway: Gateway
    access: Access

    def admit(self, protocol: str, name: str, version: str | None, headers: Headers) -> Admitted:
        """Checks the key, finds the endpoint and applies the headers, or raises `GatewayError`."""
        grant = self.access.check(headers, name)  # first, so that a refusal reveals no name
        target = self.gateway.find(name, version).for_headers(headers)
        if (deadline := headers.get(DEADLINE_HEADER)) is not None:
            try:
                target = WithDeadline(target, read_duration(deadline))
            except ValueError:
                raise BadRequest(f"the deadline {quote(deadline)} is not a duration such as 500ms") from None
        if grant and grant.rate:
            target = _RateLimited(target, grant)
        return Admitted(
            target, self.gateway.observer.options_for(name, protocol, headers), grant.name if grant else None
        )

    def admit_http(
        self, dialect: Dialect, name: str, version: str | None, query: str, headers: Headers
    ) -> RequestPlan:
        target, recording, key_name = self.admit(dialect.name, name, version, headers)
        check_body_size(self.gateway, int(headers.get("content-length", 0)))
        asked = dict(parse_qsl(query, keep_blank_values=True))
        wire = dialect.negotiate({key: asked.pop(key) for key in dialect.query_keys if key in asked}, headers)
        reader = reader_for(wire, headers, self.gateway.config.server.max_body)
        return RequestPlan(target, reader.with_parameters(asked), wire, dialect, recording, key_name)

    def refuse(self, protocol: str, name: str, headers: Headers, error: GatewayError) -> dict[str, str]:
        """Counts a request that was not admitted, and returns the headers for its reply."""
        record = RequestRecord()
        record.begin(self.gateway.observer.options_for(name, protocol, headers))
        return record.end(error)


@dataclass(frozen=True, slots=True)
class _RateLimited:
    target: Target
    grant: Grant

    def submit(self, reader: Reader, body: Any, reply_to: ReplyTo) -> None:
        if refusal := self.grant.spend():
            reply_to.reject(refusal)
        else:
            self.target.submit(reader, body, reply_to)
