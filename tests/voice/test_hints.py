"""STT hints: from the shop's documents and the dialog's state, through a call, to a hosted provider."""

import asyncio

from crosstalk.desk.sample_data import install_sample
from crosstalk.dialog.state import DialogState, RecognitionHints
from crosstalk.errors import StoreError
from crosstalk.providers import websocket
from crosstalk.voice import pipeline
from tests.support.hosted import start_hosted_server
from tests.support.waiting import wait_until
from tests.voice.harness import CallHarness


def test_vocabulary_that_loads_late_reaches_the_open_stream(run_with_virtual_clock, tmp_path):
    async def load_vocabulary():
        await asyncio.sleep(5)
        return ["Halden"]

    @run_with_virtual_clock
    async def run_scenario():
        harness, updates = CallHarness(), []
        harness.stt.set_phrases = updates.append
        async with harness.start_call(tmp_path, load_vocabulary=load_vocabulary):
            assert updates == [()]
            await asyncio.sleep(5)
            assert updates[-1] == ("Halden",)


def test_dialog_hints_apply_to_one_turn_even_without_a_vocabulary(run_with_virtual_clock, tmp_path):
    async def load_vocabulary():
        raise StoreError("the store is down")

    @run_with_virtual_clock
    async def run_scenario():
        harness, updates = CallHarness(), []
        harness.stt.set_phrases = updates.append
        async with harness.open_session(tmp_path):
            state = DialogState(harness.conversation.session)
            assert state.recognition_hints == RecognitionHints()  # as in a session of an earlier release
            state.recognition_hints = RecognitionHints("yes_no", ("Monday",))
            async with harness.open_call(load_vocabulary=load_vocabulary):
                assert updates[-1] == ("Monday", "yes", "no")
                await harness.speak_text("where is my parcel")
                await harness.wait_for_replies(1)
                assert updates[-1] == ()


async def test_deepgram_receives_the_current_catalogue_with_each_call(tmp_path, monkeypatch):
    async def get_keyterms():
        socket_count = len(hosted.deepgram.stt_sockets)
        async with hosted.open_session():
            await wait_until(lambda: len(hosted.deepgram.stt_sockets) > socket_count)
        return hosted.deepgram.stt_sockets[socket_count].query.get("keyterm", [])

    monkeypatch.setattr(pipeline, "VOCABULARY_TIMEOUT_S", 60)
    monkeypatch.setattr(websocket, "CONNECT_TIMEOUT_S", 60)  # a retry's socket would be taken for the next call's
    async with start_hosted_server(tmp_path) as hosted:
        assert "Aurora sofa" not in await get_keyterms()
        await install_sample(hosted.store, hosted.app.state.runtime.knowledge)
        keyterms = await get_keyterms()
    assert keyterms[0].startswith("Sample Furniture") and "Aurora sofa" in keyterms
