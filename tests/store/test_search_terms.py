"""What session search matches, in new sessions and in those migrated from format 1."""

import asyncio
import shutil
import sqlite3
from contextlib import closing

import pytest

from crosstalk import i18n
from crosstalk.desk.analysis import build_rule_based_analysis
from crosstalk.store import search_terms
from crosstalk.store.factory import open_store
from crosstalk.store.models import FORMAT_VERSION, Analysis, Session, SessionRecord, Source
from crosstalk.store.queries import SessionFilter
from tests.support.records import build_turn

EXPECTED_MATCHES = {
    **dict.fromkeys(["07700900123", "07700 900123", "077-009-00123", "900123", "negative", "warranty"], "en"),
    **dict.fromkeys(["09012345678", "090 1234 5678", "(090) 12.34.56.78", "０９０ー１２３４ー５６７８"], "ja"),
    **dict.fromkeys(["customer began", "positive", "messages", "rated", "お客様", "肯定", "07700900124"], ""),
    "impatient customer": "model",
}


def build_records():
    source = Source(source="warranty.md", title="", text="")
    turns = {
        "en": [build_turn(0, "My balance is negative, call (07700) 900 123"), build_turn(1, "Noted", sources=[source])],
        "ja": [build_turn(0, "電話は０９０１２３４５６７８です"), build_turn(1, "はい", mode="voice")],
    }
    for language in turns:
        session = Session(id=language, rating=4)
        session.analysis = build_rule_based_analysis(session, turns[language], language, {})
        yield SessionRecord(session=session, turns=turns[language])
    analysis = Analysis(summary="An impatient customer.", inquiry="other", resolved=None)
    yield SessionRecord(session=Session(id="model", analysis=analysis))


async def search_all(store):
    pages = {search: await store.list_sessions(SessionFilter(search=search)) for search in EXPECTED_MATCHES}
    return {search: " ".join(session.id for session in page.items) for search, page in pages.items()}


async def test_search_finds_phone_numbers_in_any_grouping_and_no_template_wording(store):
    for record in build_records():
        await store.save_session(record.session)
        for each in record.turns:
            await store.save_turn(record.session.id, each)
    assert await search_all(store) == EXPECTED_MATCHES


def connect_directly(settings):
    if not settings.store.url:
        return closing(sqlite3.connect(settings.data / "crosstalk.db"))
    from pymongo import MongoClient

    return MongoClient(settings.store.url)


def set_format1(settings):
    with connect_directly(settings) as client:
        if settings.store.url:
            client.crosstalk.singles.update_one({"_id": "format"}, {"$set": {"value": 1}})
        else:
            client.execute("PRAGMA user_version = 1")


def get_format_version(settings):
    with connect_directly(settings) as client:
        if settings.store.url:
            return client.crosstalk.singles.find_one({"_id": "format"})["value"]
        return client.execute("PRAGMA user_version").fetchone()[0]


@pytest.fixture
async def format1_settings(settings, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(search_terms, "_strip_template", str)
        patch.setattr(search_terms, "_extract_phone_terms", lambda _: set())
        async with open_store(settings) as store:
            await store.save_records(list(build_records()))
            assert await search_all(store) != EXPECTED_MATCHES
    set_format1(settings)
    return settings


async def assert_migrated(settings):
    async with open_store(settings) as store:
        assert await search_all(store) == EXPECTED_MATCHES
        [call] = (await store.list_sessions(SessionFilter(mode="voice"))).items
        assert (call.id, call.mode) == ("ja", "voice")
    assert await asyncio.to_thread(get_format_version, settings) == FORMAT_VERSION


async def test_workers_that_start_together_migrate_format_1(format1_settings):
    await asyncio.gather(*(assert_migrated(format1_settings) for _ in range(3)))


async def test_an_interrupted_migration_is_completed(format1_settings, monkeypatch):
    def fail_at_last_session(session_id, *arguments):
        if session_id == "model":
            raise InterruptedMigrationError
        return search_terms.diff_format1_terms(session_id, *arguments)

    module = f"crosstalk.store.{'mongodb' if format1_settings.store.url else 'sqlite'}.migration"
    with monkeypatch.context() as patch:
        patch.setattr(f"{module}._BATCH_SIZE", 1)
        patch.setattr(f"{module}.diff_format1_terms", fail_at_last_session)
        with pytest.raises(InterruptedMigrationError):
            await assert_migrated(format1_settings)
    await assert_migrated(format1_settings)


class InterruptedMigrationError(Exception):
    pass


@pytest.mark.parametrize(
    "locale", ['[analysis]\ncounts = "{positive} positifs (sur {count})."\nsources = "Voir {sources}."', ""]
)
def test_template_wording_of_an_added_language_is_not_indexed(tmp_path, monkeypatch, locale):
    monkeypatch.setattr(i18n, "LOCALES_DIRECTORY", shutil.copytree(i18n.LOCALES_DIRECTORY, tmp_path / "locales"))
    (i18n.LOCALES_DIRECTORY / "fr.toml").write_text(locale)
    turns = [build_turn(0, "Garantie"), build_turn(1, "Oui", sources=[Source(source="faq.md", title="", text="")])]
    session = Session(id="s1", rating=4)
    session.analysis = build_rule_based_analysis(session, turns, "fr", {})
    assert search_terms.extract_session_terms(session, turns) == {"s1", "garantie", "oui", "faq", "md"}
