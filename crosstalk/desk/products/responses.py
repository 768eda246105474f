"""Spoken replies about rows. Every name and value in them comes from a document, or is computed from one."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal

from crosstalk.desk.knowledge.formatting import format_yen, is_speakable, truncate_reply
from crosstalk.desk.products.fields import is_affirmative, parse_number, parse_stock
from crosstalk.desk.products.prices import PriceList
from crosstalk.desk.products.table import Row
from crosstalk.desk.products.terms import is_weekday
from crosstalk.i18n import format_date, format_list, get_message, get_separator, get_table

MAX_LISTED = 5


class ReplyWriter:
    """Writes sentences in the language of `prices`. `codes` maps a row to the code that the customer used for it."""

    def __init__(self, prices: PriceList, codes: Mapping[Row, str]) -> None:
        self._prices = prices
        self._language = prices.language
        self._codes = codes

    def format_message(self, key: str, **values: object) -> str:
        """Return the sentence at "products.`key`"."""
        return _capitalize(get_message(f"products.{key}", self._language, **values))

    def join_sentences(self, sentences: Sequence[str]) -> str:
        """Join as many distinct `sentences` as fit in a spoken reply."""
        distinct = list(dict.fromkeys(filter(None, sentences)))
        texts = (get_separator(self._language).join(distinct[:count]) for count in range(len(distinct), 0, -1))
        return next((text for text in texts if is_speakable(text)), truncate_reply("".join(distinct[:1])))

    def format_name(self, row: Row, *, with_qualifiers: bool = True) -> str:
        """Return the name of `row`. A name in another script gets a code too, because TTS cannot pronounce it."""
        name, code = row.name, self._codes.get(row, "")
        if with_qualifiers and row.qualifiers:
            name = get_message("products.variant", self._language, name=name, variant=", ".join(row.qualifiers))
        if self._language == "en":
            if row.language != "en" and row.codes:
                return f"{code or row.codes[0]} ({name})"
            is_product = row.price and row.table.types.get(row.table.name_label, "name") == "name"
            name = f"the {name}" if is_product and not re.match(r"(?i)(?:the|an?) ", name) else name
        return get_message("products.name_with_code", self._language, name=name, code=code) if code else name

    def format_price(self, row: Row, label: str) -> str:
        """Return the price of `row` at `label`."""
        return format_yen(self._prices.get_text(row, label), self._language)

    def format_prices(self, rows: Sequence[Row], labels: Sequence[str]) -> str:
        """Return the prices at `labels` of `rows`, which have one name."""
        first = rows[0]
        offers = [
            (row, label, price) for row in rows[:40] for label in labels if (price := self.format_price(row, label))
        ]
        name = self.format_name(first, with_qualifiers=len(rows) == 1)
        if len({price for _, _, price in offers}) > 1:
            return self._format_price_options(name, offers, len(labels) > 1)
        row, label, price = offers[0]
        regular_price = self.format_price(row, "Regular price") if label in row.table.price_labels else ""
        is_plain = row.table.price_labels == [label] and len(_format_label(label).split()) == 1
        if regular_price:
            sentence = self.format_message("sale", name=name, price=price, regular_price=regular_price)
        elif not parse_number(price) or not (is_plain or self._language != "en"):
            sentence = self._format_detail(row, name, label, price)
        else:
            sentence = self.format_message("price", name=name, price=price)
        return self.join_sentences([sentence, self.format_shortage(rows)])

    def format_total(self, row: Row, label: str, quantity: int, total: tuple[Decimal, str]) -> str:
        """Return the unit price of `row` at `label`, and the `total` for `quantity`."""
        stock = row.get_value("stock")
        is_short = stock.isdecimal() and Decimal(stock) < quantity
        return self.join_sentences(
            [
                self.format_message(
                    "total",
                    name=self.format_name(row),
                    price=self.format_price(row, label),
                    quantity=quantity,
                    total=self._prices.format_amount(*total),
                ),
                self.format_stock(row) if is_short else self.format_shortage([row]),
            ]
        )

    def format_shortage(self, rows: Sequence[Row]) -> str:
        """Return a sentence about those of `rows` that are out of stock, or "" if there are none."""
        missing = [row for row in rows if parse_stock(row.get_value("stock")) is False]
        if len(missing) == len(rows):
            return self.format_message("sold_out")
        variants = format_list([" ".join(row.qualifiers) for row in missing[:MAX_LISTED]], self._language)
        return self.format_message("sold_out_variants", variants=variants) if variants else ""

    def format_stock(self, row: Row) -> str:
        """Return whether `row` is in stock, or "" if its table does not say."""
        if not (value := row.get_value("stock")):
            return ""
        key = {True: "stock_count" if value.isdecimal() else "in_stock", False: "out_of_stock", None: "stock_note"}
        return self.format_message(key[parse_stock(value)], name=self.format_name(row), value=_decapitalize(value))

    def format_variations(self, rows: Sequence[Row], key: str = "variations", price: str = "") -> str:
        """Return the variations of `rows`, which are the variants of one product, or "" if it has none."""
        first = rows[0]
        options = [
            [
                _decapitalize(value)
                for value in dict.fromkeys(row.qualifiers[index] for row in rows if index < len(row.qualifiers))
            ]
            for index in range(len(first.qualifiers))
        ] or [[_format_variation(variation, first) for variation in first.variations]]
        if not options[0]:
            return ""
        lists = [format_list(values[: 3 * MAX_LISTED], self._language, "or") for values in options]
        variations = get_message("products.option_separator", self._language).join(lists)
        return self.format_message(
            key, name=self.format_name(first, with_qualifiers=False), variations=variations, price=price
        )

    def format_details(self, row: Row, labels: Sequence[str]) -> list[str]:
        """Return a sentence for each of `labels` at which `row` has a value."""
        return [
            self.format_stock(row)
            if row.table.types[label] == "stock"
            else self._format_detail(row, self.format_name(row), label, value)
            for label in labels
            if (value := self.format_price(row, label))
        ]

    def format_listing(self, groups: Sequence[Sequence[Row]], total: int, labels: Mapping[Row, str]) -> str:
        """List the first of `total` products. Each group is the variants of one, and `labels` locates their prices."""
        items = []
        for rows in groups[:MAX_LISTED]:
            name = self.format_name(rows[0], with_qualifiers=len(rows) == 1)
            prices = {self.format_price(row, labels[row]) for row in rows if row in labels}
            price = min(prices, key=lambda text: parse_number(text) or 0, default="")
            key = "listed_from" if len(prices) > 1 else "listed"
            item = get_message(f"products.{key}", self._language, name=name, price=price) if price else name
            is_sold_out = all(parse_stock(row.get_value("stock")) is False for row in rows)
            items.append(get_message("products.listed_sold_out", self._language, item=item) if is_sold_out else item)
        return self._format_list(items, total)

    def format_categories(self, names: Sequence[str]) -> str:
        """List the categories `names`."""
        return self._format_list([_decapitalize(name) for name in names[: 2 * MAX_LISTED]], len(names))

    def _format_price_options(self, name: str, offers: Sequence[tuple[Row, str, str]], with_labels: bool) -> str:
        rows = list(dict.fromkeys(row for row, _, _ in offers))
        options = [
            get_message(
                "products.unit_price" if with_labels and label.lower().startswith("per ") else "products.option_price",
                self._language,
                price=price,
                option=" ".join([*row.qualifiers * (len(rows) > 1), *[_format_label(label)] * with_labels])
                or row.table.topic,
            )
            for row, label, price in offers
        ]
        text = self.format_message("price", name=name, price=format_list(options, self._language))
        if len(options) > MAX_LISTED + 1 or not is_speakable(text):
            prices = sorted((price for _, _, price in offers), key=lambda price: parse_number(price) or 0)
            text = self.format_message("price_range", name=name, lowest=prices[0], highest=prices[-1])
        return self.join_sentences([text, self.format_shortage(rows)])

    def _format_detail(self, row: Row, name: str, label: str, value: str) -> str:
        column_type = row.table.types[label]
        if column_type == "boolean":
            return self.format_message("yes" if is_affirmative(value) else "no", name=name, label=_format_label(label))
        value = value.rstrip(".。")
        if column_type == "number" and (unit := re.search(r" \(([^()]+)\)$", label)):
            label, value = label[: unit.start()], f"{value} {unit[1]}"
        is_day = is_weekday(label)
        value = format_date(date.fromisoformat(value), self._language, with_year=True) if _is_iso_date(value) else value
        subject = f"{'day' if is_day and column_type == 'hours' else column_type}|{label}: {value}"
        template = next(
            template
            for pattern, template in get_table("products.details", self._language).items()
            if re.fullmatch(pattern, subject, re.I)
        )
        spoken_label = label if is_day else _format_label(label)
        return _capitalize(template.format(name=name, label=spoken_label, value=value, lowered=_decapitalize(value)))

    def _format_list(self, items: Sequence[str], total: int) -> str:
        for count in range(len(items), 0, -1):
            more = [get_message("products.more", self._language, count=total - count)] if total > count else []
            text = self.format_message("list", items=format_list([*items[:count], *more], self._language))
            if is_speakable(text):
                break
        return truncate_reply(text)


def _is_iso_date(text: str) -> bool:
    try:
        return date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False


def _format_label(label: str) -> str:
    return _decapitalize(re.sub(r"^Column | \((?:[A-Z]{3}|[$€£¥円])\)| ?[$€£¥]", "", label))


def _format_variation(variation: str, row: Row) -> str:
    return _decapitalize(" ".join(word for word in variation.split() if word not in row.codes) or variation)


def _decapitalize(text: str) -> str:
    """Return `text` for use in mid-sentence. "USB cables" and "Royal Oak" keep their capitals."""
    return text.lower() if len(text) > 2 and text[1:].islower() else text


def _capitalize(text: str) -> str:
    return text[:1].upper() + text[1:]
