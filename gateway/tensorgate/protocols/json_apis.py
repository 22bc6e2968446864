"""The URLs that plugins register, as dialects."""

import pkgutil
import re
from collections.abc import Collection, Mapping
from functools import cache

from tensorgate.contract.json_input import parse_plain
from tensorgate.contract.jsontext import read_member
from tensorgate.contract.request import Request, TokenIds, Value
from tensorgate.errors import BadRequest, GatewayError, NotFound, TooLarge
from tensorgate.fields import HUB_PREFIX
from tensorgate.formats.json_values import dumps
from tensorgate.interface.description import InputDescription
from tensorgate.interface.interface import Interface
from tensorgate.interface.reader import Reader
from tensorgate.limits import MAX_JSON_INPUT_BYTES, MAX_TENSOR_BYTES
from tensorgate.plugin import JsonApi
from tensorgate.protocols import http
from tensorgate.protocols.responder import ReplyMeta, WireFormat
from tensorgate.runtime.gateway import Gateway
from tensorgate.tensors.dtypes import Tensors

_PATH = re.compile(r"(?:/models/(?P<name>[^/]+))?(?P<path>/.+)")


def find_api(gateway: Gateway, path: str) -> tuple[type[JsonApi], str | None] | None:
    """Returns the API of such a URL, and the name that the URL has."""
    asked = _PATH.fullmatch(path)
    api = gateway.registry.apis.get(asked["path"]) if asked else None
    return (api, asked["name"]) if api and asked else None


def name_in(gateway: Gateway, api: type[JsonApi], body: bytes) -> str | None:
    """Returns the model that a body names, by its name here or on the hub."""
    assert api.model_key is not None
    if len(body) > MAX_JSON_INPUT_BYTES:
        raise TooLarge(f"{api.path} takes at most {MAX_JSON_INPUT_BYTES >> 20} MiB")
    name = read_member(body, api.model_key)
    from_hub = [own for own, model in gateway.config.models.items() if model.path == f"{HUB_PREFIX}{name}"]
    return from_hub[0] if len(from_hub) == 1 else name


def only_fitting(gateway: Gateway, api: type[JsonApi], allowed: Collection[str] | None) -> str:
    """Returns the one name that can answer, among those that the request's key allows."""
    names = [name for name in gateway.endpoints if allowed is None or name in allowed]
    contracts = {name: gateway.endpoints[name].status().contract for name in names}
    fitting = [name for name, contract in contracts.items() if contract and api().serves(contract.outputs)]
    fitting = [name for name in fitting if name not in gateway.catalog.used] or fitting
    if len(fitting) != 1:
        found = "several models" if fitting else "no loaded model"
        way = f"in `{api.model_key}`" if api.model_key else f"as in /models/NAME{api.path}"
        raise NotFound(f"{found} can answer {api.path}; name one, {way}")
    return fitting[0]


def read_call(body: bytes, options: Mapping[str, str], interface: Interface) -> Request:
    api: JsonApi = pkgutil.resolve_name(options["api"])()
    if not api.serves(interface.outputs):
        raise BadRequest(f"this model does not have the outputs that {api.path} answers with")
    entry = interface.inputs[name := interface.only_input()].describe()
    if api.takes != "image" and _text_kind(entry) != api.takes:
        wanted = "pairs of texts" if api.takes == "pairs" else "single texts"
        raise BadRequest(f"this model does not take {wanted}, which {api.path} sends")
    call = api.read(parse_plain(body), interface.parameters)
    if call.is_token_ids and entry.kind != "text":
        raise BadRequest("this name has no tokenizer of its own, so it takes text and no token ids")
    value = Value(TokenIds(call.value) if call.is_token_ids else call.value)
    outputs = [output for output in call.outputs if output in interface.outputs]
    return Request({name: value}, outputs, extras=call.extras, parameters=call.parameters)


def _text_kind(entry: InputDescription) -> str | None:
    if entry.kind == "text":
        return "pairs" if entry.pairs else "text"
    if entry.tensor.dtype != "bytes" or entry.tensor.is_json:
        return None
    return "pairs" if entry.tensor.shape[1:] == (2,) else "text"


def write_reply(meta: ReplyMeta, tensors: Tensors) -> http.Reply:
    api: JsonApi = pkgutil.resolve_name(meta.options["api"])()
    document = api.write(meta.request.extras, tensors)
    return {}, dumps(document | {api.model_key: meta.model} if api.model_key else document)


@cache
def dialect_of(location: str) -> http.Dialect:
    api: type[JsonApi] = pkgutil.resolve_name(location)

    def write_error(error: GatewayError) -> tuple[int, http.Headers, bytes]:
        status, document = api().write_error(error.status, error.message)
        return status, http.write_error(error)[1], dumps(document)

    # Only a codec worker is sure to have the plugin. A reply about a picture may have one drawn in it.
    options = {"api": location}
    reader = Reader(read_call, options, lambda body: MAX_TENSOR_BYTES)
    wire = WireFormat(reader, write_reply, options, is_heavy=api.takes == "image")
    return http.Dialect(api.protocol, _PATH, lambda query, headers: wire, write_error)
