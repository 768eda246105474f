"""Selection of the columns that a question asks for, by their labels and by the types of their values."""

from collections.abc import Mapping, Sequence, Set

from crosstalk.desk.products.catalog import get_label_terms
from crosstalk.desk.products.question import Word
from crosstalk.desk.products.selection import GENERIC_INTENTS, PRICE_INTENTS, find_value_labels
from crosstalk.desk.products.table import Row, Table
from crosstalk.desk.products.terms import extract_terms

_TYPES_BY_INTENT = {"hours": ("hours", "date"), "about": ()}


def select_labels(words: Sequence[Word], intent: str, table: Table, label_intents: Mapping[str, Set[str]]) -> list[str]:
    """Return the columns of `table` that `words` name or that answer `intent`. Ties are all returned."""
    intent = "price" if intent in PRICE_INTENTS else intent
    scores = {}
    for label, column_type in table.types.items():
        if label == table.name_label or column_type in ("internal", "currency"):
            continue
        terms = get_label_terms(label)
        # "Lessons" is close to the label "Teacher", but does not turn a question about the price into one about that.
        allows_synonym = intent != "price" or column_type in ("price", "number")
        matches = [word for word in words if terms & word.terms.keys() and (allows_synonym or not word.is_synonym)]
        # "Glass" is an ordinary word of a price question, unless a price column has it as its label.
        is_option = intent == column_type == "price" and "price" not in label_intents.get(label, ("price",))
        specific_count = sum(not word.frame_term or (is_option and len(terms) == 1) for word in matches)
        coverage = min(1, len(matches) / max(1, len(extract_terms(label.removeprefix("Column ").partition("(")[0]))))
        is_typed = column_type in _TYPES_BY_INTENT.get(intent, (intent,))
        is_untyped = column_type in ("text", "number", "boolean", "date") or intent == "size"
        fits_intent = is_typed or (intent != "about" and is_untyped and intent in label_intents.get(label, ()))
        is_qualifier = label in table.qualifier_labels and intent == "price"
        is_named = coverage == 1 or (intent in GENERIC_INTENTS and specific_count)
        if (fits_intent or is_named) and not is_qualifier:
            is_default = intent == "price" and not specific_count and label in table.price_labels
            scores[label] = (
                1.5 * fits_intent
                + specific_count * (2 if coverage == 1 else 1)
                + 0.5 * (len(matches) - specific_count) * (intent != "price")
                + 0.25 * (coverage == 1 and not fits_intent)
                + 0.6 * is_default
            )
    best_score = max(scores.values(), default=0)
    labels = [label for label, score in scores.items() if score >= best_score - 0.01]
    # "The address and phone number" names two columns.
    unused = [word for word in words if not any(get_label_terms(label) & word.terms.keys() for label in labels)]
    return labels + [
        label
        for label in scores
        if label not in labels
        and intent != "price"
        and any(
            word.terms.keys() >= set(extract_terms(label)) and word.text not in ("time", "number") for word in unused
        )
    ]


def names_other_column(words: Sequence[Word], row: Row, labels: Sequence[str]) -> bool:
    """Return whether one of `words` is only part of a label other than `labels`.

    "How much is shipping for the vase?" does not ask for its price, although the table has a "Shipping weight".
    """
    table = row.table
    own_texts = (*labels, table.name_label, *table.qualifier_labels, table.topic, row.passage.title)
    other_terms = set[str]().union(*map(get_label_terms, table.types)).difference(*map(get_label_terms, own_texts))
    return any(
        other_terms.issuperset(word.terms) and not find_value_labels([word], row)
        for word in words
        if word.terms and not word.frame_term and not word.is_synonym
    )
