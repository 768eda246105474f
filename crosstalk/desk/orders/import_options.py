"""The options of an order import, and the mappings that the store remembers from earlier ones."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress

from crosstalk.desk.orders.columns import index_columns, normalize_label
from crosstalk.desk.orders.shop_formats import detect_format
from crosstalk.desk.orders.statuses import normalize_status_word
from crosstalk.store.desk_models import ImportMapping, Shop
from crosstalk.store.interface import ConflictError, Store

_MAX_REMEMBERED_MAPPINGS = 20


class ImportOptions(ImportMapping):
    """Overrides for what the importer detects. Those of `ImportMapping` are remembered for files of the same kind."""

    skip_rows: list[int | str] = []
    """Row numbers. In a workbook with several sheets, a row is named as in "Sheet2!7"."""
    skip_orders: list[str] = []
    skip_sheets: list[str] = []
    forget: bool = False
    """Whether these options replace the remembered mapping, instead of adding to it."""


def compute_mapping_key(header: Sequence[str]) -> str:
    """Return the key of the mapping for a file with `header`. A shop's exports share one, whatever their columns."""
    names = index_columns(header)
    shop_format = detect_format(names)
    identity = shop_format.signatures or sorted(names)
    return hashlib.sha256(" ".join(identity).encode()).hexdigest()[:16]


def merge_mapping(shop: Shop, header: Sequence[str], options: ImportOptions) -> ImportMapping:
    """Return the mapping for a file with `header`: the one that `shop` remembers, overridden by `options`."""
    remembered = None if options.forget else shop.import_mappings.get(compute_mapping_key(header))
    remembered = remembered or ImportMapping()
    given_words = set(map(normalize_status_word, options.statuses))
    statuses = {
        word: status for word, status in remembered.statuses.items() if normalize_status_word(word) not in given_words
    }
    return ImportMapping(
        columns=filter_columns(remembered.columns, header) | options.columns,
        statuses=statuses | options.statuses,
        skip_products=list(dict.fromkeys(remembered.skip_products + options.skip_products)),
        dates=options.dates or remembered.dates,
        currency=options.currency or remembered.currency,
    )


def filter_columns(columns: dict[str, list[str]], header: Sequence[str]) -> dict[str, list[str]]:
    """Return the fields of `columns` whose columns are all in `header`."""
    names = index_columns(header)
    return {field: group for field, group in columns.items() if all(normalize_label(name) in names for name in group)}


def describe_mapping(mapping: ImportMapping) -> list[str]:
    """Return a phrase for each choice in `mapping`."""
    return [
        *(f"{field} from {' + '.join(map(repr, names)) or 'no column'}" for field, names in mapping.columns.items()),
        *(f"{word!r} as {status}" for word, status in mapping.statuses.items()),
        *(f"skip {product!r}" for product in mapping.skip_products),
        *([f"{mapping.dates} dates"] if mapping.dates else []),
        *([f"prices in {mapping.currency}"] if mapping.currency else []),
    ]


async def remember_mapping(store: Store, key: str, mapping: ImportMapping) -> None:
    """Save `mapping` under `key`, or delete the saved one if `mapping` is empty."""
    while True:
        shop = await store.get_shop()
        if shop.import_mappings.get(key, ImportMapping()) == mapping:
            return
        entries = [entry for entry in shop.import_mappings.items() if entry[0] != key]
        if mapping != ImportMapping():
            entries.append((key, mapping))
        changed = shop.model_copy(update={"import_mappings": dict(entries[-_MAX_REMEMBERED_MAPPINGS:])})
        with suppress(ConflictError):
            await store.compare_and_set_shop(changed, shop)
            return
