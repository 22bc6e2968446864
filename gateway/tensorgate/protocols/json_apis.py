"""The URLs that plugins register, as dialects. Their requests name no model."""

import pkgutil
import re
from collections.abc import Mapping
from functools import cache

from tensorgate.contract.json_input import parse_plain
from tensorgate.contract.request import Request, Value
from tensorgate.errors import BadRequest, GatewayError, NotFound
from tensorgate.formats.json_values import dumps
from tensorgate.interface.interface import Interface
from tensorgate.interface.reader import Reader
from tensorgate.limits import MAX_TENSOR_BYTES
from tensorgate.plugin import JsonApi
from tensorgate.protocols import http
from tensorgate.protocols.responder import ReplyMeta, WireFormat
from tensorgate.records import import_string
from tensorgate.runtime.gateway import Gateway
from tensorgate.tensors.dtypes import Tensors

_PATH = re.compile(r"(?:/models/(?P<name>[^/]+))?(?P<path>/.+)")


def find_api(gateway: Gateway, path: str, bound: str | None) -> tuple[http.Dialect, str] | None:
    """Returns the dialect of such a URL, and the name in it, or of its port, or the only one that fits."""
    asked = _PATH.fullmatch(path)
    if not asked or not (api := gateway.registry.apis.get(asked["path"])):
        return None
    if name := asked["name"] or bound:
        return _dialect(import_string(api)), name
    contracts = {name: endpoint.status().contract for name, endpoint in gateway.endpoints.items()}
    fitting = [name for name, contract in contracts.items() if contract and api().serves(contract.outputs)]
    fitting = [name for name in fitting if name not in gateway.catalog.used] or fitting
    if len(fitting) != 1:
        found = "several models" if fitting else "no loaded model"
        raise NotFound(f"{found} can answer {api.path}; name one, as in /models/NAME{api.path}")
    return _dialect(import_string(api)), fitting[0]


def read_call(body: bytes, options: Mapping[str, str], interface: Interface) -> Request:
    api: JsonApi = pkgutil.resolve_name(options["api"])()
    if not api.serves(interface.outputs):
        raise BadRequest(f"this model does not have the outputs that {api.path} answers with")
    call = api.read(parse_plain(body), interface.parameters)
    inputs = {interface.only_input(): Value(call.value)}
    return Request(inputs, list(call.outputs), extras=call.extras, parameters=call.parameters)


def write_reply(meta: ReplyMeta, tensors: Tensors) -> http.Reply:
    return {}, dumps(pkgutil.resolve_name(meta.options["api"])().write(meta.request.extras, tensors))


@cache
def _dialect(location: str) -> http.Dialect:
    api: type[JsonApi] = pkgutil.resolve_name(location)

    def write_error(error: GatewayError) -> tuple[int, http.Headers, bytes]:
        status, document = api().write_error(error.status, error.message)
        return status, http.write_error(error)[1], dumps(document)

    # Only a codec worker is sure to have the plugin, and both ends may handle pictures.
    options = {"api": location}
    wire = WireFormat(
        Reader(read_call, options, lambda body: MAX_TENSOR_BYTES), write_reply, options, is_heavy=True
    )
    return http.Dialect(api.protocol, _PATH, lambda query, headers: wire, write_error)
