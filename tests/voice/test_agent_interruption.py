"""Agent interruptions, in real-time calls to the server with the default predictor."""

from tests.support.hosted import start_hosted_server

LONG_REQUEST = "can you send me a new card " + "please can you help me with that " * 3


async def test_eager_mode_interrupts_user_and_yields_when_user_continues(tmp_path):
    async with (
        start_hosted_server(tmp_path) as server,
        server.open_session(persona="talk", interrupt="eager") as caller,
    ):
        server.openai.answer = lambda body: "Of course I can do that for you today."
        await caller.receive_reply()
        caller.queue_speech(LONG_REQUEST)
        transcript = await caller.expect_message("transcript", final=True)
        assert transcript["cut"]
        assert LONG_REQUEST.startswith(transcript["text"])
        assert (await caller.receive_reply())["interrupted"]
        turns = await server.store.list_turns(caller.ready["session"])
        assert (turns[1].text, turns[1].cut) == (transcript["text"], True)


async def test_never_mode_lets_user_finish(tmp_path):
    async with (
        start_hosted_server(tmp_path) as server,
        server.open_session(persona="talk", interrupt="never") as caller,
    ):
        await caller.receive_reply()
        caller.queue_speech(LONG_REQUEST)
        transcript = await caller.expect_message("transcript", final=True)
        assert (transcript["text"], transcript["cut"]) == (LONG_REQUEST.strip(), False)
