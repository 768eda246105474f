"""Export of all orders to CSV."""

import asyncio
import csv
import io
import re
from collections.abc import AsyncIterator

from crosstalk.desk.orders.shop_formats import EXPORT_COLUMNS
from crosstalk.store.interface import Store
from crosstalk.store.pagination import iterate_orders

_NEEDS_SPREADSHEET_ESCAPE = re.compile(r"'*[=+\-@]|'+\d|0\d+$|\d{12,}$")


async def export_csv(store: Store) -> AsyncIterator[str]:
    """Yield all orders as CSV chunks that import unchanged. Cells that a spreadsheet would run or round are escaped."""
    buffer = io.StringIO()
    buffer.write("\ufeff")  # Excel needs the BOM to detect UTF-8
    writer = csv.writer(buffer)
    writer.writerow(EXPORT_COLUMNS)
    async for order in iterate_orders(store):
        order_values = dict(order) | {"created": order.created.isoformat(), "total": order.stated_total}
        for item_values in [dict(item) for item in order.items] or [{}]:
            values = order_values | item_values
            row = ["" if values.get(column) is None else str(values[column]) for column in EXPORT_COLUMNS]
            writer.writerow(f"'{cell}" if _NEEDS_SPREADSHEET_ESCAPE.match(cell.lstrip()) else cell for cell in row)
        if buffer.tell() > 2**14:
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
            await asyncio.sleep(0)  # yield to the calls that share this event loop
    yield buffer.getvalue()
