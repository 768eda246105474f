"""`crosstalk orders`."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import typer

from crosstalk.cli.common import (
    DEFAULT_LIMIT,
    MAX_LIMIT,
    AsJson,
    ConfigFile,
    DataDirectory,
    Limit,
    Search,
    print_json,
    print_truncation_notice,
    run_store_command,
    run_with_store,
    stderr_console,
    stdout_console,
)
from crosstalk.cli.streams import write_utf8
from crosstalk.errors import BadInputError

if TYPE_CHECKING:
    from crosstalk.desk.orders.importer import ImportPreview
    from crosstalk.store.desk_models import Order, OrderStatus
    from crosstalk.store.interface import Store

orders = typer.Typer(help="The orders that customers can ask about.", no_args_is_help=True)


@orders.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV, Excel or JSON.")],
    column_mappings: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="FIELD=COLUMN", help="Name a field's column. Repeat a field to join columns."),
    ] = None,
    status_mappings: Annotated[
        list[str] | None, typer.Option("--status", metavar="WORD=STATUS", help="Say what a status word means.")
    ] = None,
    skip_rows: Annotated[
        list[str] | None, typer.Option("--skip-row", metavar="ROW", help="Leave out a row, such as 7 or Sheet2!7.")
    ] = None,
    skip_orders: Annotated[
        list[str] | None, typer.Option("--skip-order", metavar="NUMBER", help="Leave out an order.")
    ] = None,
    skip_products: Annotated[
        list[str] | None, typer.Option("--skip-product", metavar="NAME", help="Leave out the rows of a product.")
    ] = None,
    skip_sheets: Annotated[
        list[str] | None, typer.Option("--skip-sheet", metavar="NAME", help="Leave out a sheet of a workbook.")
    ] = None,
    dates: Annotated[
        Literal["day-first", "month-first", "year-first"] | None,
        typer.Option(help="How to read a date such as 03/04/27."),
    ] = None,
    currency: Annotated[str | None, typer.Option(help="Of prices that name none. Default: the shop's.")] = None,
    forget: Annotated[
        bool, typer.Option("--forget", help="Discard the options that earlier imports of such a file used.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--preview", help="Show what would be imported and changed, and change nothing.")
    ] = False,
    as_json: AsJson = False,
    config: ConfigFile = None,
    data: DataDirectory = None,
) -> None:
    """Add the file's orders, and update those already there: all of them or none.

    --map, --status, --skip-product, --dates and --currency are remembered for the next file with the same columns.
    """
    from crosstalk.config import load_settings
    from crosstalk.desk.orders import importer, table_reader
    from crosstalk.desk.orders.import_options import ImportOptions
    from crosstalk.store.sqlite.store import DATABASE_FILE_NAME

    options = ImportOptions(
        columns=_parse_column_mappings(column_mappings or []),
        statuses=dict(map(_parse_status_mapping, status_mappings or [])),
        skip_rows=[*(skip_rows or [])],
        skip_orders=skip_orders or [],
        skip_products=skip_products or [],
        skip_sheets=skip_sheets or [],
        dates=dates,
        currency=currency,
        forget=forget,
    )
    try:
        with file.open("rb") as source:
            content = source.read(table_reader.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadInputError(f"{file}: {error.strerror}") from None

    run_import = importer.preview_import if dry_run else importer.import_orders
    settings = load_settings(config, data)
    with ExitStack() as stack:
        if dry_run and not (settings.data / DATABASE_FILE_NAME).exists():  # a preview must not create the store
            settings.data = Path(stack.enter_context(TemporaryDirectory()))
        try:
            result = run_with_store(settings, lambda store: run_import(store, str(file), content, options))
        except BadInputError as error:
            raise BadInputError(_add_option_hint(str(error))) from None
    preview = result if isinstance(result, importer.ImportPreview) else None
    if as_json:
        print_json(
            result.model_dump(mode="json") | ({"orders": [*map(_serialize_order, preview.orders)]} if preview else {})
        )
    else:
        if preview:
            _print_preview(preview)
        for notice in result.notices:
            _print_line(notice)
    if preview and preview.fault:
        raise BadInputError(_add_option_hint(f"{file}: {preview.fault}"))
    if not as_json:
        template = "Orders to add: {:,}. To update: {:,}." if dry_run else "Orders added: {:,}. Updated: {:,}."
        stdout_console.print(template.format(result.added, result.updated))


def _parse_column_mappings(arguments: list[str]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for argument in arguments:
        field, equals, name = argument.partition("=")
        if not equals:
            raise BadInputError(f"--map {argument}: write it as FIELD=COLUMN, such as id='Order number'")
        columns.setdefault(field.strip(), []).extend(filter(None, [name]))
    return columns


def _parse_status_mapping(argument: str) -> tuple[str, OrderStatus]:
    from crosstalk.store.desk_models import OrderStatus

    word, equals, name = argument.rpartition("=")
    statuses: tuple[OrderStatus, ...] = get_args(OrderStatus)
    for status in statuses:
        if equals and status.lower() == name.strip().lower():
            return word.strip(), status
    raise BadInputError(f"--status {argument}: write it as WORD=STATUS, with one of {', '.join(statuses)}")


def _add_option_hint(message: str) -> str:
    """Return the import error `message` with the option that resolves it."""
    hints = {
        "is unknown: map it": "--status WORD=STATUS",
        "is ambiguous: choose": "--dates",
        "skip the sheet": "--map FIELD=COLUMN or --skip-sheet NAME",
        "no column was found": "--map FIELD=COLUMN",
    }
    hint = next((hint for phrase, hint in hints.items() if phrase in message), None)
    return f"{message}; use {hint}" if hint else message


def _print_preview(preview: ImportPreview) -> None:
    if preview.shop_format:
        _print_line(f"This is an export from {preview.shop_format}.")
    for field, names in preview.columns.items():
        if names or field in preview.required:
            _print_line(f"{field:16} {' + '.join(map(repr, names)) or '-'}")
    if preview.statuses:
        _print_line(
            "Statuses: " + ", ".join(f"{word!r} is {status or 'unknown'}" for word, status in preview.statuses.items())
        )
    for order in preview.orders:
        _print_order(order)
    for change in preview.changes:
        if change.is_kept:
            outcome = f"keeps your edit {change.stored!r} (the file has {change.imported!r})"
        else:
            outcome = f"{'your edit ' * change.is_edited}{change.stored!r} becomes {change.imported!r}"
        _print_line(f"Order {change.order}, {change.field}: {outcome}")
    if omitted_count := preview.change_count - len(preview.changes):
        _print_line(f"Further changes: {omitted_count:,}.")
    for problem in preview.problems:
        _print_line(f"Cannot import {problem.message}")
    if preview.problems:
        _print_line("Correct these rows, or leave them out with --skip-row, --skip-order or --skip-product.")


@orders.command("list")
def list_orders(
    search: Search = "",
    limit: Limit = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
    data: DataDirectory = None,
) -> None:
    """List orders, newest first. All of them, with --json, come in order of number."""
    from crosstalk.store.pagination import iterate_orders

    async def print_orders(store: Store) -> None:
        print_order = _print_order_json if as_json else _print_order
        if as_json and not (search or limit):
            async for order in iterate_orders(store):
                print_order(order)
            return
        page = await store.list_orders(search=search, limit=limit or (MAX_LIMIT if as_json else DEFAULT_LIMIT))
        for order in page.items:
            print_order(order)
        if not page.items:
            stderr_console.print("No orders.")
        elif page.total > len(page.items):
            print_truncation_notice(len(page.items))

    run_store_command(config, data, print_orders, create=False)


@orders.command("export")
def export_orders(config: ConfigFile = None, data: DataDirectory = None) -> None:
    """Print all orders as CSV, which `import` reads."""
    from crosstalk.desk.orders.exporter import export_csv

    async def print_csv(store: Store) -> None:
        async for chunk in export_csv(store):
            write_utf8(chunk)

    run_store_command(config, data, print_csv, create=False)


def _serialize_order(order: Order) -> dict[str, Any]:
    return order.model_dump(mode="json", exclude={"pre_edit_digests"}) | {"total": str(order.total)}


def _print_order_json(order: Order) -> None:
    print_json(_serialize_order(order))


def _print_order(order: Order) -> None:
    from crosstalk.text.money import format_money

    total, delivery_date = format_money(order.total, order.currency), str(order.delivery_date or "-")
    _print_line(f"{order.id:14}  {order.status:12}  {delivery_date:10}  {total:>12}  {order.name}")


def _print_line(line: str) -> None:
    stdout_console.print("".join(filter(str.isprintable, line)), soft_wrap=True)


def register_commands(app: typer.Typer) -> None:
    """Add this module's commands to `app`."""
    app.add_typer(orders, name="orders")
