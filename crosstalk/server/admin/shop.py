"""Admin routes for the shop's settings, the page's status summary and the removal of the sample shop."""

from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from fastapi import Response
from pydantic import AfterValidator, BaseModel, Field

from crosstalk.desk.sample_data import remove_sample
from crosstalk.errors import BadInputError
from crosstalk.i18n import validate_language
from crosstalk.server.admin.preconditions import IfMatch, check_precondition, compute_etag, retry_on_conflict
from crosstalk.server.admin.routing import RuntimeDependency, create_api_router
from crosstalk.server.admin.validation import RequestBody
from crosstalk.server.admin.webhooks import FAILING_STATUSES
from crosstalk.store.desk_models import Shop
from crosstalk.text.money import CURRENCY_CODES, parse_currency_code

routes = create_api_router()

_EXCLUDED_FIELDS = {"import_mappings", "pronunciations"}
"""Other routes maintain these fields of `Shop`, so they are not part of the settings that the routes show."""


def _get_settings(shop: Shop) -> Shop:
    return Shop.model_validate(shop.model_dump(exclude=_EXCLUDED_FIELDS))


def _validate_time_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ValueError("unknown; choose one such as Europe/London or Asia/Tokyo") from None


def _validate_currency(text: str) -> str:
    try:
        return parse_currency_code(text)
    except BadInputError as error:
        raise ValueError(str(error)) from None


Suggestions = Annotated[list[Annotated[str, Field(min_length=1, max_length=200)]], Field(max_length=8)]


class ShopChanges(RequestBody):
    """A partial update. An omitted field keeps its stored value."""

    name: str = Field("", max_length=100)
    greeting: str = Field("", max_length=500)
    time_zone: Annotated[str, Field(max_length=100), AfterValidator(_validate_time_zone)] = "UTC"
    currency: Annotated[str, AfterValidator(_validate_currency)] = "USD"
    suggestions: dict[Annotated[str, AfterValidator(validate_language)], Suggestions] = {}


class AdminStatus(BaseModel):
    """The settings and counts that every view of the admin page displays."""

    shop: Shop
    sample: bool
    documents: int
    messages: int
    unanswered: int
    failing_webhooks: int
    largest_file_mb: int
    currencies: list[str] = CURRENCY_CODES


@routes.get("/standing", response_model_exclude={"shop": _EXCLUDED_FIELDS})
async def get_admin_status(runtime: RuntimeDependency) -> AdminStatus:
    store = runtime.store
    documents = await store.list_documents()
    return AdminStatus(
        shop=await store.get_shop(),
        sample=any(document.sample for document in documents) or await store.has_sample_orders(),
        documents=len(documents),
        messages=(await store.list_notes("message", done=False, limit=1)).total,
        unanswered=(await store.list_notes("unanswered", done=False, limit=1)).total,
        failing_webhooks=(await store.list_deliveries(FAILING_STATUSES, limit=1)).total,
        largest_file_mb=runtime.settings.knowledge.largest_file_mb,
    )


@routes.get("/shop", response_model_exclude=_EXCLUDED_FIELDS)
async def read_shop(runtime: RuntimeDependency, response: Response) -> Shop:
    shop = await runtime.store.get_shop()
    response.headers["ETag"] = compute_etag(_get_settings(shop))
    return shop


@routes.patch("/shop", response_model_exclude=_EXCLUDED_FIELDS)
async def edit_shop(
    runtime: RuntimeDependency, changes: ShopChanges, response: Response, if_match: IfMatch = None
) -> Shop:
    async def update_shop() -> Shop:
        old = await runtime.store.get_shop()
        check_precondition(if_match, _get_settings(old), "A setting")
        changed_fields = changes.model_dump(exclude_unset=True)
        new = old.model_copy(
            update=changed_fields | {"suggestions": old.suggestions | changed_fields.get("suggestions", {})}
        )
        await runtime.store.compare_and_set_shop(new, old)
        return new

    shop = await retry_on_conflict(update_shop)
    response.headers["ETag"] = compute_etag(_get_settings(shop))
    return shop


@routes.delete("/sample", status_code=204)
async def delete_sample(runtime: RuntimeDependency) -> None:
    await remove_sample(runtime.store, runtime.knowledge)
