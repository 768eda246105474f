"""The admin page, and the API under /api that the page and the owner's programs use."""

from fastapi import APIRouter
from fastapi.responses import FileResponse

from crosstalk.config import Settings
from crosstalk.resources import WEB
from crosstalk.server.admin import (
    documents,
    notes,
    operators,
    order_files,
    orders,
    pronunciations,
    sessions,
    shop,
    statistics,
    webhooks,
)
from crosstalk.server.admin.auth import build_sign_in_link, load_admin_token, require_admin, sign_in, sign_out
from crosstalk.server.admin.routing import create_api_router

__all__ = ["build_sign_in_link", "create_router", "load_admin_token", "require_admin"]


def create_router(settings: Settings) -> APIRouter:
    """Return the router for the admin page and its API."""
    routes = APIRouter()

    @routes.get("/admin")
    async def get_admin_page() -> FileResponse:
        """Serve the sign-in form and the scripts. All data comes from the API."""
        return FileResponse(WEB / "admin" / "index.html")

    auth_routes = create_api_router(allows_operators=True)
    auth_routes.add_api_route("/sign-in", sign_in, methods=["POST"], status_code=204)
    auth_routes.add_api_route("/sign-out", sign_out, methods=["POST"], status_code=204)
    for operator_routes in (auth_routes, notes.inbox_routes, operators.identity_routes):
        routes.include_router(operator_routes)
    modules = statistics, sessions, notes, operators, documents, orders, order_files, shop, pronunciations, webhooks
    for module in modules:
        routes.include_router(module.routes)
    return routes
