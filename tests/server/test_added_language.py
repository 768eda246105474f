"""One new locale file is enough for the settings, `/choices` and a chat session to accept its language."""

import shutil

import httpx

from crosstalk import i18n
from tests.support.hosted import start_hosted_server

FRENCH = """
[greeting]
hello = "Bonjour !"
welcome = "Bonjour !"
other = ["Que puis-je faire pour vous ?"]

[dialog]
no_secrets = "Ne donnez pas votre numéro de carte."
"""


async def test_new_locale_file_adds_a_language(tmp_path, monkeypatch):
    locales_directory = shutil.copytree(i18n.LOCALES_DIRECTORY, tmp_path / "locales")
    (locales_directory / "fr.toml").write_text(FRENCH, encoding="utf-8")
    monkeypatch.setattr(i18n, "LOCALES_DIRECTORY", locales_directory)

    def build_sections(server):
        return {"dialog": {"language": "fr"}, "tts": {"base_url": server.deepgram.url, "voice": "aura-2-agathe-fr"}}

    async with start_hosted_server(tmp_path / "data", None, build_sections) as server:
        async with httpx.AsyncClient(trust_env=False) as client:
            choices = (await client.get(f"{server.url}/choices")).json()
        assert "fr" in choices["languages"]
        assert "fr" in choices["spoken"]
        async with server.open_session("chat", language="fr-FR") as caller:
            assert (await caller.receive_reply())["text"] == "Bonjour ! Que puis-je faire pour vous ?"
            reply = await caller.request_reply("Voici ma carte bancaire : 4012 8888 8888 1881")
            assert reply["text"].startswith("Ne donnez pas votre numéro de carte. ")
            await caller.request_reply("/clearhistory")
            assert (await caller.request_reply("/history"))["text"] == "The history is empty."
