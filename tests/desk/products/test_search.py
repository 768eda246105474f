"""Questions about tables, on the real embedding model."""

import pytest

from crosstalk.desk.knowledge.chunking import MAX_REPLY_BYTES, split_passages
from crosstalk.desk.knowledge.converters import convert_to_text
from crosstalk.desk.knowledge.extraction import get_document_kind
from crosstalk.desk.products.catalog import Catalog
from crosstalk.desk.products.search import TableSearch
from crosstalk.dialog.model import Message
from crosstalk.errors import ProviderError
from crosstalk.providers.local.retrieval import LocalEmbedder
from crosstalk.store.desk_models import Shop
from tests.desk.products.businesses import BUSINESSES, SHOPIFY_EXPORT

pytestmark = pytest.mark.asyncio(loop_scope="module")


class FailingEmbedder:
    name = "failing"

    async def embed(self, texts, *, urgent):
        raise ProviderError("the embedder is down")


@pytest.fixture(scope="module")
def search():
    return TableSearch(LocalEmbedder())


def build_catalog(files):
    return Catalog(
        (name, passage)
        for name, data in files.items()
        for passage in split_passages(convert_to_text(get_document_kind(name), data))
    )


@pytest.mark.parametrize("business", BUSINESSES)
async def test_questions_get_the_expected_row_and_column(search, business):
    files, conversations = BUSINESSES[business]
    catalog = build_catalog(files)
    for conversation in conversations:
        history = []
        for question, expected in conversation if isinstance(conversation, list) else [conversation]:
            result = await search.answer_question(question, history, catalog, Shop())
            reply = result.answer.text if result else ""
            assert expected in reply if expected else not reply, (question, reply)
            assert len(reply.encode()) <= MAX_REPLY_BYTES
            history += [Message("user", question), Message("assistant", reply)]


async def test_source_is_the_clean_row_in_the_shop_currency(search):
    catalog = build_catalog({"export.csv": SHOPIFY_EXPORT})
    result = await search.answer_question("How much is the Moss sweater?", [], catalog, Shop(currency="GBP"))
    assert result.answer.text == "The Moss Sweater is on sale at £55, down from £70."
    assert [source.text for source in result.sources] == [
        "Name: Moss Sweater\nSKU: MS-1\nPrice: £55\nRegular price: £70\nStock: 3\n"
        "Category: Sweaters\nBrand: Sample Knits"
    ]


async def test_currency_in_the_table_takes_precedence_over_the_shop_currency(search):
    catalog = build_catalog({"a.csv": "Service,Price\nHem,€12\nZip,20".encode()})
    result = await search.answer_question("How much is a zip?", [], catalog, Shop(currency="GBP"))
    assert result.answer.text == "Zip costs €20."


async def test_inexact_price_is_not_multiplied(search):
    catalog = build_catalog({"a.csv": b"Service,Price\nHem,from $12\nZip,$20"})
    result = await search.answer_question("How much for 3 hems?", [], catalog, Shop())
    assert result.answer.text == "Hem costs from $12."


async def test_question_that_names_no_row_yields_to_prose(search):
    catalog = build_catalog(BUSINESSES["veterinary practice"][0])
    assert not (await search.answer_question("What's your phone number?", [], catalog, Shop())).is_exact


async def test_rows_are_found_by_spelling_if_the_embedder_fails():
    catalog = build_catalog({"export.csv": SHOPIFY_EXPORT})
    result = await TableSearch(FailingEmbedder()).answer_question("how much is the peak beenie", [], catalog, Shop())
    assert result.answer.text == "The Peak Beanie costs $18."
