"""Admin routes that preview an order import, import orders and export them."""

import gc
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Depends, Form, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from crosstalk.desk.orders import importer
from crosstalk.desk.orders.exporter import export_csv
from crosstalk.desk.orders.import_options import ImportOptions
from crosstalk.server.admin.orders import serialize_order
from crosstalk.server.admin.routing import RuntimeDependency, build_download_response, create_api_router

routes = create_api_router()


class _ImportOptions(ImportOptions, extra="forbid"):
    pass


async def _parse_options(options: Annotated[str, Form()] = "{}") -> ImportOptions:
    try:
        return _ImportOptions.model_validate_json(options)
    except ValidationError as error:
        raise RequestValidationError(
            [detail | {"loc": ("body", "options", *detail["loc"])} for detail in error.errors()]
        ) from None


Options = Annotated[ImportOptions, Depends(_parse_options)]


async def _pause_garbage_collection() -> AsyncIterator[None]:
    """Disable the garbage collector during an import.

    A large file creates a million objects and no reference cycles, and each collection would traverse them all and
    stall every call.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@routes.post("/import/orders/preview", dependencies=[Depends(_pause_garbage_collection)])
async def preview_import(runtime: RuntimeDependency, file: UploadFile, options: Options) -> dict[str, Any]:
    preview = await importer.preview_import(runtime.store, file.filename or "the file", await file.read(), options)
    return preview.model_dump(mode="json") | {"orders": [serialize_order(order) for order in preview.orders]}


@routes.post("/import/orders", dependencies=[Depends(_pause_garbage_collection)])
async def import_orders(runtime: RuntimeDependency, file: UploadFile, options: Options) -> importer.ImportResult:
    return await importer.import_orders(runtime.store, file.filename or "the file", await file.read(), options)


@routes.get("/export/orders")
async def export_orders(runtime: RuntimeDependency) -> Response:
    """Return all orders as CSV.

    The file is buffered, so that a store failure gives an error and never a partial file.
    """
    return build_download_response(
        "".join([chunk async for chunk in export_csv(runtime.store)]), "orders.csv", "text/csv"
    )
