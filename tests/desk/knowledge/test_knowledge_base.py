"""Adding, replacing and removing documents, and the model calls that a search makes."""

import json
import random

import pytest

from crosstalk.desk.knowledge.chunking import MAX_REPLY_BYTES
from crosstalk.desk.sample_data import install_sample, remove_sample
from crosstalk.dialog.model import Message
from crosstalk.errors import BadInputError, ProviderError, StoreError
from crosstalk.i18n import list_translations
from crosstalk.store.desk_models import DocumentBody


def remove_approximate_notice(text):
    for template in list_translations("products.nearest"):
        text = text.removeprefix(template.format(text=""))
    return text


async def search_texts(knowledge_base, question):
    return [source.text for source in (await knowledge_base.search_passages(question, [], rerank=False)).relevant]


async def test_document_changes_are_visible_to_another_worker(open_worker):
    async with open_worker() as writer, open_worker() as reader:
        assert await search_texts(reader, "parking") == []
        await writer.add_document("a.txt", b"Parking is free.")
        assert await search_texts(reader, "parking") == ["Parking is free."]
        await writer.add_document("directory/a.txt", b"Parking costs $2.")
        await reader.warm_up()  # A search uses the stale index if the rebuild is slow.
        assert await search_texts(reader, "parking") == ["Parking costs $2."]
        assert await writer.remove_document("a.txt")
        await reader.warm_up()
        assert await search_texts(reader, "parking") == []


async def test_with_no_documents_a_search_runs_no_model(knowledge_base):
    await knowledge_base.warm_up("en")
    assert (await knowledge_base.search_passages("Do you deliver?", [], rerank=True)).ranked == ()
    assert (knowledge_base.embedder.texts, knowledge_base.reranker.call_count) == ([], 0)


async def test_reranker_is_loaded_when_the_first_document_is_added(knowledge_base):
    await knowledge_base.warm_up("en")
    await knowledge_base.add_document("a.txt", b"Parking is free.")
    call_count = knowledge_base.reranker.call_count
    assert call_count
    await knowledge_base.add_document("b.txt", b"Dogs are welcome.")
    assert knowledge_base.reranker.call_count == call_count


async def test_a_search_for_a_hosted_model_embeds_the_question_once_and_reranks_nothing(knowledge_base):
    await knowledge_base.add_document("a.txt", b"Parking is free.\n\nDogs are welcome.")
    knowledge_base.embedder.texts.clear()
    for _ in range(2):
        assert await search_texts(knowledge_base, "Is parking free?") == ["Parking is free."]
    assert (knowledge_base.embedder.texts, knowledge_base.reranker.call_count) == (["Is parking free?"], 0)


async def test_search_returns_at_most_ten_passages(knowledge_base):
    await knowledge_base.add_document(
        "a.txt", "\n\n".join(f"Parking lot {number} is free." for number in range(40)).encode()
    )
    assert len(await search_texts(knowledge_base, "Is parking free?")) == 10


@pytest.mark.parametrize(
    ("data", "expected_error"),
    [(b" \n", "holds no text"), (b"a" * (2**20 + 1), "larger than 1 MB"), (b"No. Yes! " * 9, "split")],
    ids=["empty", "large", "many sentences"],
)
async def test_rejected_upload_keeps_the_existing_document(open_worker, monkeypatch, data, expected_error):
    monkeypatch.setattr("crosstalk.desk.knowledge.knowledge_base.MAX_STATEMENTS", 5)
    async with open_worker(largest_file_mb=1) as knowledge_base:
        await knowledge_base.add_document("a.txt", b"Parking is free.")
        with pytest.raises(BadInputError, match=f"a.txt: .*{expected_error}"):
            await knowledge_base.add_document("a.txt", data)
        assert await search_texts(knowledge_base, "parking") == ["Parking is free."]


async def test_search_falls_back_to_bm25_while_the_embedder_fails(knowledge_base, caplog):
    await knowledge_base.add_document("a.txt", b"Parking is free.\n\nDogs are welcome.")
    knowledge_base.embedder.failing = True
    assert await search_texts(knowledge_base, "dogs") == ["Dogs are welcome."]
    assert await search_texts(knowledge_base, "parking") == ["Parking is free."]
    assert caplog.text.count("the embedder is down") == 1
    with pytest.raises(ProviderError):
        await knowledge_base.add_document("a.txt", b"Parking costs $2.")
    assert await search_texts(knowledge_base, "parking") == ["Parking is free."]


async def test_documents_are_embedded_again_only_when_the_model_changes(open_worker):
    async with open_worker("old", 64) as knowledge_base:
        await knowledge_base.add_document("a.txt", b"Parking is free.")
    for embeds in (True, False):
        async with open_worker("new", 32) as knowledge_base:
            assert await search_texts(knowledge_base, "parking") == ["Parking is free."]
            assert ("Parking is free." in knowledge_base.embedder.texts) == embeds


async def test_newer_index_format_raises_store_error(knowledge_base):
    document = await knowledge_base.add_document("a.txt", b"Parking is free.")
    await knowledge_base.store.save_document(document, DocumentBody(text="", index=json.dumps({"format": 99}).encode()))
    with pytest.raises(StoreError, match=r"a\.txt was indexed by a newer"):
        await knowledge_base.warm_up()


async def test_removing_the_sample_shop_keeps_the_owners_data(knowledge_base):
    await knowledge_base.add_document("sample-policies.md", b"Parking costs $2.")
    await install_sample(knowledge_base.store, knowledge_base)
    assert await knowledge_base.list_products()
    assert knowledge_base.is_product_code("sf-2101")
    await remove_sample(knowledge_base.store, knowledge_base)
    assert [document.name for document in await knowledge_base.store.list_documents()] == ["sample-policies.md"]
    assert await knowledge_base.list_products() == []
    assert not knowledge_base.is_product_code("SF2101")
    shop = await knowledge_base.store.get_shop()
    assert (shop.name, shop.suggestions, (await knowledge_base.store.list_orders()).items) == ("", {}, [])


async def test_random_query_gets_an_answer_within_the_length_limit_or_none(knowledge_base):
    await install_sample(knowledge_base.store, knowledge_base)
    fragments = (
        "and|what about|how much is|it|the last|cheapest|under|700|sofa|SF2101|in|red|size|deliver|return|?|{0}|\\1"
    )
    fragments = [
        *fragments.split("|"),
        "ソファー",
        "いくら",
        "2つ目",
        "3万円以下",
        "は",
        "ー",
        "²",
        "\0",
        "🙂",
        "um " * 300,
    ]
    rng, history, answer_count = random.Random(0), [], 0
    for _ in range(300):
        question = " ".join(rng.choices(fragments, k=rng.randrange(5)))
        answer = await knowledge_base.extract_answer(question, history)
        # The notice of an approximate product match is added after the reply is fitted to the limit.
        assert answer is None or 0 < len(remove_approximate_notice(answer.text).encode()) <= MAX_REPLY_BYTES
        history += [Message("user", question), Message("assistant", answer.text if answer else "")]
        answer_count += bool(answer)
    assert answer_count > 50
