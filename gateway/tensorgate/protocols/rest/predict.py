"""The predict handler. The ASGI route and the short lane are both transports onto it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

from python_multipart.multipart import parse_options_header

from tensorgate.contract.dtypes import total_bytes
from tensorgate.errors import BadRequest, GatewayError, TooLarge, quote, suggest
from tensorgate.interface.reader import Reader
from tensorgate.protocols.rest.bodies import VALUE_OPTIONS, read_body, reading_cost
from tensorgate.protocols.rest.replies import JSON, MEDIA_TYPES, NPZ, write_error, write_reply, write_rows
from tensorgate.runtime.calls import Answer, Endpoint, Form, as_gateway_error
from tensorgate.runtime.codecs import Codecs, import_string
from tensorgate.runtime.gateway import Gateway

PREDICT_PATH = re.compile(r"/models/(?P<name>[^/]+)(?:/versions/(?P<version>[^/]+))?/predict")

_PARAMETERS = ("explain", "outputs", *VALUE_OPTIONS)
_INLINE_REPLY_BYTES = {JSON: 64 << 10}
_INLINE_BINARY_REPLY_BYTES = 8 << 20


@dataclass(frozen=True, slots=True)
class Plan:
    """All that a request's head decides. It holds for every request with the same head."""

    endpoint: Endpoint
    reader: Reader
    media: str
    explain: bool
    plain: bool
    """JSON with nothing added, so the reply can be cut from its batch's."""
    codecs: Codecs


def plan_request(
    gateway: Gateway, name: str, version: str | None, query: str, headers: Mapping[str, str]
) -> Plan:
    endpoint = gateway.find(name, version)
    check_body_size(gateway, int(headers.get("content-length", 0)))
    parameters = dict(parse_qsl(query, keep_blank_values=True)) if query else {}
    for key in parameters.keys() - _PARAMETERS:
        raise BadRequest(f"unknown query parameter {quote(key)}; {suggest(key, _PARAMETERS)}")
    explain = parameters.pop("explain", "false").lower() not in ("false", "0")
    media = _negotiate(headers.get("accept", ""))
    reader = body_reader(headers.get("content-type", ""), tuple(parameters.items()))
    return Plan(endpoint, reader, media, explain, media == JSON and not explain, gateway.codecs)


def check_body_size(gateway: Gateway, size: int) -> None:
    if size > (limit := gateway.config.server.max_body):
        raise TooLarge(f"the body is larger than {limit.human_readable()}, the limit (`server.max_body`)")


@lru_cache(maxsize=256)
def body_reader(content_type: str, parameters: tuple[tuple[str, str], ...]) -> Reader:
    media, extras = parse_options_header(content_type)
    options = dict(parameters)
    kinds = {JSON: "json", NPZ: "npz", "multipart/form-data": "multipart", "application/octet-stream": "file"}
    options["content"] = kinds.get(media.decode("latin-1").lower(), "unknown")
    if options["content"] == "multipart":
        if not extras.get(b"boundary"):
            raise BadRequest("the multipart Content-Type has no boundary")
        options["boundary"] = extras[b"boundary"].decode("latin-1")
    return Reader(read_body, options, reading_cost)


@lru_cache(maxsize=256)
def _negotiate(accept: str) -> str:
    best, best_quality = JSON, 0.0
    for offer in accept.lower().split(","):
        media = offer.partition(";")[0].strip()
        stated = re.search(r";\s*q=(\d(?:\.\d*)?)", offer)
        if media in MEDIA_TYPES and (quality := float(stated[1]) if stated else 1.0) > best_quality:
            best, best_quality = media, quality
    return best


class Exchange:
    """One request, as the core's caller. A transport supplies the two ways to send."""

    plan: Plan
    gone = False

    def send_json(self, body: bytes) -> None:
        self.send(200, {"content-type": JSON}, body)

    def send(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        raise NotImplementedError

    def resolve(self, answer: Answer, form: Form, row: int) -> None:
        if answer.alike and self.plan.plain:
            if answer.memo is None:
                small = sum(map(total_bytes, answer.tensors.values())) <= _INLINE_REPLY_BYTES[JSON]
                answer.memo = write_rows(answer, form.outputs) if small else ()
            if answer.memo:
                self.send_json(answer.memo[row])
                return
        if not self.gone:
            self._reply(answer, form, row)

    def reject(self, error: GatewayError) -> None:
        self.send(*write_error(error))

    def _reply(self, answer: Answer, form: Form, row: int) -> None:
        plan, tensors = self.plan, answer.select(form, row)
        facts: dict[str, Any] = {"model": answer.model, "version": answer.version}
        if plan.explain:
            facts["normalized"] = {name: list(dict.fromkeys(notes)) for name, notes in form.notes.items()}

        def done(body: Any) -> None:
            if isinstance(body, Exception):
                self.reject(as_gateway_error(body))
            elif plan.media == JSON:
                self.send_json(body)
            else:
                self.send(200, {"content-type": plan.media, "tensorgate-model": answer.model}, body)

        arguments = (plan.media, facts, tensors)
        if sum(map(total_bytes, tensors.values())) > _INLINE_REPLY_BYTES.get(
            plan.media, _INLINE_BINARY_REPLY_BYTES
        ):
            plan.codecs.submit(None, "run", (import_string(write_reply), *arguments), done)
            return
        try:
            body = write_reply(*arguments)
        except Exception as error:
            done(error)
        else:
            done(body)
