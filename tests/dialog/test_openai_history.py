"""The dialog through the `openai` SDK, against a local server that refuses a call without its result."""

from crosstalk import Settings, tool
from crosstalk.desk.policy import create_agent
from crosstalk.providers.registry import open_llm
from tests.support.dialog import CLASSIFIER, FakeRetriever, get_reply_text, run_turn
from tests.support.openai import ToolCalls, run_fake_openai


async def test_unplayed_reply_keeps_its_tool_result_in_the_next_request(store):
    @tool(read_only=True)
    def stock() -> int:
        return 4

    async with run_fake_openai() as openai:
        settings = Settings(llm={"provider": "openai", "base_url": openai.url, "model": "fake"})
        openai.script += [ToolCalls(("stock", {})), "Four.", "Still four. [done]"]
        async with (
            open_llm(settings) as model,
            create_agent(settings, store, model, FakeRetriever(), CLASSIFIER, [stock]) as agent,
        ):
            conversation = await agent.start_conversation()
            await run_turn(conversation, "How many?", played_text="")
            assert await get_reply_text(conversation, "In stock, I mean") == "Still four."
    messages = openai.requests[-1].body["messages"]
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "tool", "assistant", "user"]
    assert messages[3]["content"] == "4"
