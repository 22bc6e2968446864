"""Management over HTTP. It acts only on what the config names: no path or code comes over the wire."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tensorgate.contract.jsontext import parse_json
from tensorgate.errors import BadRequest
from tensorgate.protocols.http import json_response
from tensorgate.runtime.gateway import Gateway
from tensorgate.server.access import Access

_MAX_BODY_BYTES = 4096


def admin_routes(gateway: Gateway, access: Access) -> list[Route]:
    async def reload(request: Request) -> Response:
        access.check_admin(request.headers)
        faults = await gateway.reload(retry_failed=True)
        return json_response({"reloaded": not faults, "faults": faults}, not faults)

    def managing(action: str) -> list[Route]:
        async def manage(request: Request) -> Response:
            access.check_admin(request.headers)
            body = b""
            async for chunk in request.stream():
                if len(body := body + chunk) > _MAX_BODY_BYTES:
                    raise BadRequest(
                        "a model's config and files cannot be sent; the gateway's own config names them"
                    )
            document = parse_json(body or b"{}", exact=False)
            parameters = document.get("parameters") if isinstance(document, dict) else None
            name = request.path_params["name"]
            await gateway.manage(action, name, list(parameters) if isinstance(parameters, dict) else [])
            return json_response(gateway.find(name).status().as_json())

        return [
            Route(f"{root}/models/{{name}}/{action}", manage, methods=["POST"])
            for root in ("/admin", "/v2/repository")
        ]

    return [Route("/admin/reload", reload, methods=["POST"]), *managing("load"), *managing("unload")]
