"""Admin routes that create, list and revoke the operators' sign-in links."""

import secrets
from typing import Any

from fastapi import Request
from pydantic import Field

from crosstalk.server.admin.auth import build_sign_in_link, create_operator_token, hash_token
from crosstalk.server.admin.routing import RuntimeDependency, build_not_found_error, create_api_router
from crosstalk.server.admin.validation import RequestBody
from crosstalk.store.operators import Operator

routes = create_api_router()
identity_routes = create_api_router(allows_operators=True)


class NewOperator(RequestBody):
    name: str = Field(min_length=1, max_length=60)


def _serialize_operator(operator: Operator) -> dict[str, Any]:
    return operator.model_dump(mode="json", exclude={"token_hash"})


@identity_routes.get("/identity")
async def read_identity(request: Request, runtime: RuntimeDependency) -> dict[str, Any]:
    """Return who is signed in, and the part of `/api/standing` that an operator's page displays."""
    actor, shop = request.state.actor, await runtime.store.get_shop()
    return {
        "name": actor.name,
        "is_admin": actor.is_admin,
        "shop": {"name": shop.name, "time_zone": shop.time_zone},
        "messages": (await runtime.store.list_notes("message", done=False, limit=1)).total,
    }


@routes.get("/operators")
async def list_operators(runtime: RuntimeDependency) -> dict[str, Any]:
    return {"items": [_serialize_operator(operator) for operator in await runtime.store.list_operators()]}


@routes.post("/operators", status_code=201)
async def create_operator(request: Request, runtime: RuntimeDependency, new_operator: NewOperator) -> dict[str, Any]:
    """Return the operator with its `token` and `link`, which cannot be read again."""
    operator_id = secrets.token_hex(8)
    token = create_operator_token(operator_id)
    operator = Operator(id=operator_id, name=new_operator.name, token_hash=hash_token(token))
    await runtime.store.add_operator(operator)
    base_url = runtime.settings.server.public_url or str(request.url).rpartition("/api/")[0]
    return _serialize_operator(operator) | {"token": token, "link": build_sign_in_link(base_url, token)}


@routes.delete("/operators/{operator_id}", status_code=204)
async def revoke_operator(request: Request, runtime: RuntimeDependency, operator_id: str) -> None:
    """Delete the link and end the operator's holds. Their consoles close when they next check their credentials."""
    if not await runtime.store.delete_operator(operator_id):
        raise build_not_found_error("operator")
    bus = request.app.state.live.bus
    await bus.refresh_workers()
    bus.broadcast_message("revoke", {"operator": operator_id})
