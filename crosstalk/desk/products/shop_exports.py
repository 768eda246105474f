"""Conversion of Shopify and WooCommerce product exports to one plain record for each published variant."""

import re
from collections.abc import Iterator, Sequence

from crosstalk.desk.knowledge.tokenizer import join_tokens
from crosstalk.desk.products.fields import Record


def convert_shop_export(records: Sequence[Record]) -> list[Record] | None:
    """Return the variants in `records`, or None if they are not a known export."""
    labels = {label: join_tokens(label) for label in {label for record in records for label in record}}
    keys = set(labels.values())
    if keys & {"handle", "urlhandle"} and "title" in keys:
        convert = _convert_shopify
    elif {"type", "name", "regularprice"} <= keys and keys & {"published", "instock", "parent"}:
        convert = _convert_woocommerce
    else:
        return None
    variants = convert([{labels[label]: value for label, value in record.items()} for record in records])
    return [{label: value for label, value in variant.items() if value} for variant in variants]


def _convert_shopify(records: Sequence[Record]) -> Iterator[Record]:
    """Only the first row of a handle has the product's fields. A row with no price only adds an image."""
    products: dict[str, Record] = {}
    tracker_keys, quantity_keys = (
        ("variantinventorytracker", "inventorytracker"),
        ("variantinventoryqty", "inventoryquantity"),
    )
    has_trackers = any(_get_value(record, *tracker_keys) for record in records)
    has_quantities = any(_get_value(record, *quantity_keys).strip("0") for record in records)
    for record in records:
        product = products.setdefault(_get_value(record, "handle", "urlhandle"), record)
        is_hidden = _get_value(product, "published", "publishedononlinestore").lower() == "false"
        price = _get_value(record, "variantprice", "price")
        if not price or is_hidden or product.get("status", "").lower() in ("draft", "archived"):
            continue
        # An untracked variant is exported with a quantity of 0, but is for sale.
        is_tracked = _get_value(record, *tracker_keys) if has_trackers else has_quantities
        policy = _get_value(record, "variantinventorypolicy", "continuesellingwhenoutofstock").lower()
        stock = _get_value(record, *quantity_keys) if is_tracked else ""
        if policy in ("continue", "true") and re.fullmatch(r"0|-\d+", stock):
            stock = "on backorder"
        grams = _get_value(record, "variantgrams", "weightvaluegrams").removesuffix(".0")
        yield {
            "Name": product.get("title", ""),
            **{
                _format_option_label(product.get(f"option{number}name", "")): value
                for number in (1, 2, 3)
                if (value := record.get(f"option{number}value", "Default Title")) != "Default Title"
            },
            "SKU": _get_value(record, "variantsku", "sku"),
            "Price": price,
            "Regular price": _get_value(record, "variantcompareatprice", "compareatprice"),
            "Stock": stock,
            "Category": _get_value(product, "type", "productcategory").rpartition(" > ")[2],
            "Brand": product.get("vendor", ""),
            "Shipping weight": f"{grams} g" if grams.strip("0") else "",
            "Description": _strip_markup(_get_value(product, "bodyhtml", "description")),
        }


def _convert_woocommerce(records: Sequence[Record]) -> Iterator[Record]:
    """A variation names its parent by SKU or as "id:N", and inherits the fields that it lacks."""
    parents = {key: record for record in records for key in (record.get("sku"), f"id:{record.get('id')}") if key}
    parent_ids = {id(parents.get(record.get("parent", ""))) for record in records}
    for record in records:
        product = parents.get(record.get("parent", ""), record)
        is_published = all(row.get("published", "1").lower() in ("1", "true") for row in (record, product))
        if not is_published or id(record) in parent_ids:
            continue
        inherited = product | record
        in_stock = record.get("instock", "")
        yield {
            "Name": product.get("name", ""),
            **{
                _format_option_label(record[key]): record.get(f"attribute{match[1]}values", "")
                for key in record
                if (match := re.fullmatch(r"attribute(\d+)name", key))
            },
            "SKU": record.get("sku", ""),
            "Price": record.get("regularprice", ""),
            "Sale price": record.get("saleprice", ""),
            "Sale starts": record.get("datesalepricestarts", "")[:10],
            "Sale ends": record.get("datesalepriceends", "")[:10],
            "Stock": {"1": record.get("stock", "yes"), "0": "0", "backorder": "on backorder"}.get(in_stock, in_stock),
            "Category": ", ".join(path.rpartition(" > ")[2] for path in inherited.get("categories", "").split(", ")),
            **{
                match[1].title(): f"{value} {match[2]}"
                for key, value in inherited.items()
                if (match := re.fullmatch(r"(weight|length|width|height)(k?g|lbs|oz|[cm]?m|in|yd)", key))
            },
            "Description": _strip_markup(_get_value(product, "shortdescription", "description")),
        }


def _get_value(record: Record, *keys: str) -> str:
    return next((record[key] for key in keys if key in record), "")


def _format_option_label(name: str) -> str:
    label = " ".join(re.findall(r"[^\W\d]+", name))[:30].strip()
    return "Option" if label in ("", "Title", "Name") else label


def _strip_markup(html: str) -> str:
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(html.replace("\\n", " "))
    page.strip_tags(["script", "style"])
    return re.sub(r" (?=[.,;:!?])", "", " ".join(page.text(separator=" ").split()))
