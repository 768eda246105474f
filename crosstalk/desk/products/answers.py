"""Execution of a question's intent on the selected rows: lookup, listing, comparison and multiplication."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from decimal import Decimal

from crosstalk.desk.knowledge.tokenizer import join_tokens
from crosstalk.desk.products.catalog import CODE_PREFIX, Catalog
from crosstalk.desk.products.columns import names_other_column, select_labels
from crosstalk.desk.products.fields import parse_clock_time, parse_stock
from crosstalk.desk.products.prices import PriceList
from crosstalk.desk.products.question import Question
from crosstalk.desk.products.responses import MAX_LISTED, ReplyWriter
from crosstalk.desk.products.selection import (
    GENERIC_INTENTS,
    PRICE_INTENTS,
    TIME_INTENTS,
    Selection,
    find_asked_labels,
    find_value_labels,
)
from crosstalk.desk.products.table import Row, Table
from crosstalk.desk.products.terms import extract_terms

_MAX_DESCRIBED = 4


@dataclass(frozen=True, slots=True)
class Reply:
    """A reply and the rows that it is about."""

    text: str
    rows: Sequence[Row]


class Executor:
    """Answers one `question`. `label_intents` holds the intents that each column label answers."""

    def __init__(
        self, question: Question, catalog: Catalog, prices: PriceList, label_intents: Mapping[str, Set[str]]
    ) -> None:
        self._question = question
        self._catalog = catalog
        self._prices = prices
        self._label_intents = label_intents
        self._codes: dict[Row, str] = {}
        self._writer = ReplyWriter(prices, self._codes)

    def build_reply(self, selections: Sequence[Selection], discussed: Sequence[Row]) -> Reply | None:
        """Return the reply about `selections`, or None. `discussed` is the baseline of "anything cheaper?"."""
        intent = self._question.intent
        rows = list(dict.fromkeys(row for selection in selections for row in selection.rows))
        terms = {term for word in self._question.words for term in word.terms if term[0] == CODE_PREFIX}
        self._codes |= {
            row: code for row in rows if terms for code in row.codes if CODE_PREFIX + join_tokens(code) in terms
        }
        words = [word for selection in selections for word in selection.column_words]
        merged = replace(selections[0], rows=rows, column_words=words)
        if self._question.bound:
            reply = self._apply_bound(merged)
        elif intent in PRICE_INTENTS[1:]:
            reply = self._compare_prices(merged, discussed, intent)
        elif intent in TIME_INTENTS:
            reply = self._compare_times(merged, intent)
        else:
            replies = [self._describe(replace(selection, column_words=words)) for selection in selections]
            if not all(replies):
                return None
            texts = [*(reply.text for reply in replies if reply), self._format_sum(selections)]
            reply = Reply(self._writer.join_sentences(texts), [row for reply in replies if reply for row in reply.rows])
        if reply and merged.is_approximate and reply.rows[0].language == self._question.language:
            text = self._writer.format_message("nearest", text=reply.text)
            return Reply(self._writer.join_sentences([text]), reply.rows)
        return reply if reply and reply.text else None

    def _get_labels(self, selection: Selection, intent: str) -> dict[Table, list[str]]:
        tables = dict.fromkeys(row.table for row in selection.rows)
        return {table: select_labels(selection.column_words, intent, table, self._label_intents) for table in tables}

    def _get_amounts(self, selection: Selection) -> dict[Row, tuple[Decimal, str]]:
        """Return the lowest price and its label for each selected row that has one."""
        labels = {
            table: [label for label in found if table.types[label] == "price"] or table.price_labels
            for table, found in self._get_labels(selection, "price").items()
        }
        amounts = {}
        for row in selection.rows:
            offers = [
                (amount, label)
                for label in labels[row.table]
                if label in row.cells and (amount := self._prices.get_amount(row, label)) is not None
            ]
            if offers:
                amounts[row] = (max if self._question.intent == "dearest" else min)(offers)
        if not selection.is_named:  # A delivery charge is not the cheapest product.
            products = {
                row: offer for row, offer in amounts.items() if len(offer[1].split()) == 1 or "Price" in offer[1]
            }
            return products or amounts
        return amounts

    def _compare_prices(self, selection: Selection, discussed: Sequence[Row], intent: str) -> Reply | None:
        sign = 1 if intent in ("cheapest", "cheaper") else -1
        amounts = self._get_amounts(selection)
        baselines = self._get_amounts(replace(selection, rows=list(discussed), is_named=True))
        if not amounts:
            return None
        if intent in ("cheaper", "dearer") and baselines:
            limit = min(sign * amount for amount, _ in baselines.values())
            rows = sorted(
                (row for row in amounts if sign * amounts[row][0] < limit), key=lambda row: -sign * amounts[row][0]
            )
            if rows:
                return self._list_rows(rows, amounts)
        row = min(amounts, key=lambda row: sign * amounts[row][0])
        text = self._writer.format_message(
            "cheapest" if sign > 0 else "dearest",
            name=self._writer.format_name(row),
            price=self._writer.format_price(row, amounts[row][1]),
        )
        return Reply(self._writer.join_sentences([text, self._writer.format_shortage([row])]), [row])

    def _compare_times(self, selection: Selection, intent: str) -> Reply | None:
        """Return the first or the last departure or session of `selection`."""
        times = {}
        for table, labels in self._get_labels(selection, "hours").items():
            for row in (row for row in selection.rows if row.table is table):
                # The time of a departure may be what names its row.
                label = table.name_label if table.types.get(table.name_label) == "hours" else next(iter(labels), "")
                if (minutes := parse_clock_time(row.cells.get(label, ""))) is not None:
                    times[row, label] = minutes
        if not times:
            return None
        row, label = (min if intent == "earliest" else max)(times, key=times.__getitem__)
        details = [
            f"{other.lower()} {value}" if other in ("From", "To") else value
            for other, value in row.cells.items()
            if other != label and (other in ("From", "To", row.table.name_label) or value in row.qualifiers)
        ]
        text = self._writer.format_message(intent, time=row.cells[label], details=", ".join(details) or row.table.topic)
        return Reply(text, [row])

    def _apply_bound(self, selection: Selection) -> Reply | None:
        bound, amounts = self._question.bound, self._get_amounts(selection)
        if bound is None or self._question.intent not in (*GENERIC_INTENTS, *PRICE_INTENTS, "size", "stock"):
            return None
        if bound.quantity == "price":
            values = {row: amount for row, (amount, _) in amounts.items()}
        else:
            values = {row: found[1] for row in selection.rows if (found := bound.find_measurement(row))}
        if rows := [row for row, value in values.items() if bound.compare(value, bound.limit)]:
            if self._question.intent in ("cheapest", "dearest"):
                return self._compare_prices(replace(selection, rows=rows), (), self._question.intent)
            return self._list_rows(rows, amounts)
        if not values:
            return None
        nearest = min(values, key=lambda row: abs(values[row] - bound.limit))
        if bound.quantity != "price" and (found := bound.find_measurement(nearest)):
            details = self._writer.format_details(nearest, [found[0]])
        else:
            details = [self._writer.format_prices([nearest], [amounts[nearest][1]])]
        return Reply(self._writer.join_sentences([self._writer.format_message("out_of_range"), *details]), [nearest])

    def _list_rows(self, rows: Sequence[Row], amounts: Mapping[Row, tuple[Decimal, str]]) -> Reply:
        groups = _group_variants(rows)
        labels = {row: amounts[row][1] for group in groups[:MAX_LISTED] for row in group if row in amounts}
        return Reply(self._writer.format_listing(groups, len(groups), labels), rows)

    def _describe(self, selection: Selection) -> Reply | None:
        intent, rows = self._question.intent, selection.rows
        if intent == "sale":
            reduced = [row for row in rows if self._prices.get_text(row, "Regular price")]
            if not reduced and not (selection.is_named and "Regular price" in rows[0].table.types):
                return None
            return self._describe_prices(replace(selection, rows=reduced or rows, column_words=[]))
        if intent == "stock" and (reply := self._describe_stock(selection)):
            return reply
        is_size_option = any("size" in extract_terms(label) for label in rows[0].table.qualifier_labels)
        asks_options = intent == "variations" or (intent == "size" and is_size_option and rows[0].qualifiers)
        if asks_options and (reply := self._describe_variations(selection)):
            return reply
        if intent == "price":
            return self._describe_prices(selection)
        if intent == "range":
            return self._describe_range(selection)
        labels = self._get_labels(selection, intent)
        texts = {word.text for word in self._question.words}
        if (
            intent == "duration"
            and not any(labels.values())
            and "long" in texts
            and not texts & {"take", "for", "last"}
        ):
            labels = self._get_labels(selection, "size")  # "How long is it?" asks for a length.
        if reply := self._describe_cells(selection, labels):
            return reply
        if intent not in GENERIC_INTENTS or any(labels.values()) or not selection.is_named:
            return None
        asked = {rows[0].table: find_asked_labels(selection.column_words, rows[0], self._catalog)}
        return self._describe_cells(selection, asked) or self._describe_overview(selection)

    def _describe_cells(self, selection: Selection, labels: Mapping[Table, Sequence[str]]) -> Reply | None:
        rows = [row for row in selection.rows if any(label in row.cells for label in labels.get(row.table, ()))]
        if not rows or (len(rows) > 3 * _MAX_DESCRIBED and not selection.is_named):
            return None
        if len(_group_variants(rows)) == 1 and len(
            {tuple(map(row.cells.get, labels[row.table])) for row in rows}
        ) == 1 < len(rows):
            sentences = self._writer.format_details(replace(rows[0], qualifiers=()), labels[rows[0].table])
        else:
            sentences = [
                text for row in rows[:_MAX_DESCRIBED] for text in self._writer.format_details(row, labels[row.table])
            ]
        return Reply(self._writer.join_sentences(sentences), rows)

    def _describe_prices(self, selection: Selection) -> Reply | None:
        labels = self._get_labels(selection, "price")
        rows = [row for row in selection.rows if any(self._prices.get_text(row, label) for label in labels[row.table])]
        if not rows:
            return None
        first, first_labels = rows[0], labels[rows[0].table]
        if names_other_column(selection.column_words, first, first_labels):
            return None
        if any(first.table.types[label] not in ("price", "number") for label in first_labels) or (
            first.table.types[first_labels[0]] == "number"
            and "price" not in self._label_intents.get(first_labels[0], ())
        ):
            return self._describe_cells(selection, labels)
        if len(groups := _group_variants(rows)) > 1:
            if len(groups) == 2:
                sentences = [self._writer.format_prices(group, labels[group[0].table]) for group in groups]
                return Reply(self._writer.join_sentences(sentences), rows)
            return self._list_rows(rows, self._get_amounts(replace(selection, rows=rows)))
        if selection.quantity > 1 and (total := self._compute_total(selection)):
            return Reply(self._writer.format_total(first, first_labels[0], selection.quantity, total), rows)
        return Reply(self._writer.format_prices(rows, first_labels), rows)

    def _compute_total(self, selection: Selection) -> tuple[Decimal, str] | None:
        """Return the price of the selected quantity, if all selected rows and columns agree on it."""
        labels = self._get_labels(selection, "price")
        totals = {
            self._prices.compute_total(row, label, selection.quantity, selection.unit_terms)
            for row in selection.rows[:100]
            for label in labels[row.table]
        }
        return totals.pop() if len(totals) == 1 else None

    def _format_sum(self, selections: Sequence[Selection]) -> str:
        is_alternative = any(word.text in ("or", "vs", "versus", "between") for word in self._question.words)
        if self._question.intent != "price" or len(selections) < 2 or is_alternative:
            return ""
        totals = [
            total for selection in selections if selection.rows[0].price and (total := self._compute_total(selection))
        ]
        if len(totals) < len(selections) or len({currency for _, currency in totals}) > 1:
            return ""
        text = self._prices.format_amount(sum((amount for amount, _ in totals), Decimal(0)), totals[0][1])
        return self._writer.format_message("sum", total=text) if text else ""

    def _describe_stock(self, selection: Selection) -> Reply | None:
        rows = [row for row in selection.rows if row.get_value("stock")]
        available = [row for row in rows if parse_stock(row.get_value("stock"))]
        if len(rows) > _MAX_DESCRIBED and available:
            if len(_group_variants(rows)) == 1:
                return self._describe_variations(selection)
            return self._list_rows(available, self._get_amounts(replace(selection, rows=available)))
        sentences = list(map(self._writer.format_stock, rows[:_MAX_DESCRIBED]))
        return Reply(self._writer.join_sentences(sentences), rows) if rows else None

    def _describe_variations(self, selection: Selection) -> Reply | None:
        sentences = []
        groups = _group_variants(selection.rows)
        if len(groups) > _MAX_DESCRIBED:
            return self._list_rows(selection.rows, self._get_amounts(selection))
        for group in groups:
            variants = self._catalog.get_variants(group[0])
            if sentence := self._writer.format_variations(variants):
                is_one_variant = len(group) == 1 < len(variants) and group[0].price
                labels = group[0].table.price_labels
                sentences += [
                    sentence,
                    self._writer.format_prices(group, labels)
                    if is_one_variant
                    else self._writer.format_shortage(group),
                ]
        return Reply(self._writer.join_sentences(sentences), selection.rows) if sentences else None

    def _describe_range(self, selection: Selection) -> Reply | None:
        rows = selection.rows
        groups = _group_variants(rows)
        words = [word for word in selection.column_words if not word.frame_term]
        # The customer names a column, as in "is there parking at York?", or a value, as in "who is on Canal Street?".
        labels = self._get_labels(replace(selection, column_words=words), "range")
        if any(labels.values()) and len(groups) <= 1 + 2 * (not selection.is_named):
            return self._describe_cells(selection, labels)
        if len(groups) == 1 and selection.is_named:
            if not rows[0].price and (value_labels := find_value_labels(words, rows[0])):
                return self._describe_cells(selection, {rows[0].table: value_labels})
            return self._describe_overview(selection)
        categories = list(dict.fromkeys(row.category for row in rows if row.price and row.category))
        if not selection.is_named and not words and not any(word.is_negated for word in self._question.words):
            if not any(
                word.text in ("what", "which", "何", "show", "list") or "どんな" in word.text
                for word in self._question.words
            ):
                return None
            if len(categories) > 1 and len(groups) > MAX_LISTED:
                return Reply(self._writer.format_categories(categories), rows)
            rows = [row for row in rows if row.price] or rows
        return self._list_rows(rows, self._get_amounts(replace(selection, rows=rows)))

    def _describe_overview(self, selection: Selection) -> Reply | None:
        rows, first = selection.rows, selection.rows[0]
        if len(_group_variants(rows)) > 1:
            return self._list_rows(rows, self._get_amounts(selection))
        descriptions = [label for label in first.cells if first.table.types[label] == "description"]
        if not first.price:
            labels = [
                label
                for label in first.cells
                if label != first.table.name_label and first.table.types[label] not in ("code", "category", "internal")
            ]
            return self._describe_cells(selection, {first.table: labels[:3]})
        if first.variations and not self._prices.get_text(first, "Regular price"):
            price = self._writer.format_price(
                first, next(label for label in first.table.price_labels if label in first.cells)
            )
            sentences = [self._writer.format_variations(rows, "about", price), self._writer.format_shortage(rows)]
        else:
            sentences = [self._writer.format_prices(rows, first.table.price_labels)]
        details = self._writer.format_details(replace(first, qualifiers=()), descriptions[:1])
        asks_details = self._question.intent == "about" or find_value_labels(selection.column_words, first)
        ordered = [*details, *sentences] if asks_details else [*sentences, *details]
        return Reply(self._writer.join_sentences(ordered), rows)


def find_peers(rows: Sequence[Row], catalog: Catalog) -> list[Row]:
    """Return the alternatives to `rows`: those that share a category, or else a name's last word, or else the table."""
    table_rows = [row for row in catalog.rows if row.table is rows[0].table]
    if len({row.category for row in table_rows}) > 1:
        categories = {row.category for row in rows}
        return [row for row in table_rows if row.category in categories]
    nouns = {extract_terms(row.name)[-1:] for row in rows}
    peers = [row for row in table_rows if extract_terms(row.name)[-1:] in nouns]
    return peers if len(peers) > len(rows) else table_rows


def _group_variants(rows: Sequence[Row]) -> list[list[Row]]:
    groups: dict[tuple[Table, str], list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.table, row.name].append(row)
    return list(groups.values())
