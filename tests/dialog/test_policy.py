"""The dialog with a policy of another domain, and the typed state on which policies build."""

import pytest

from crosstalk.config import Settings
from crosstalk.dialog.agent import Agent
from crosstalk.dialog.interfaces import UserMessage
from crosstalk.dialog.policy import DialogPolicy, TurnPolicy
from crosstalk.dialog.state import DialogState, PendingCall, PendingConfirmation, StateField, StateView, merge_changes
from crosstalk.store.models import Analysis, Session
from tests.support.dialog import CLASSIFIER, get_reply_text, read_text, run_turn
from tests.support.waiting import wait_until


class TriageState(StateView):
    emergency_count = StateField[int]("emergencies", 0)


class TriageTurnPolicy(TurnPolicy):
    def __init__(self, context):
        self.context = context

    def intercept_message(self):
        return self.report_emergency() if "chest pain" in self.context.message.text else None

    async def report_emergency(self):
        TriageState(self.context.tool_context.session).emergency_count += 1
        yield "Call an ambulance."

    async def review_answer(self, answer):
        yield "This is not medical advice."


class TriagePolicy(DialogPolicy):
    def start_turn(self, context):
        return TriageTurnPolicy(context)


class ClinicPolicies:
    def resolve_inquiry(self, inquiry):
        return inquiry or "triage"

    async def create_policy(self, persona):
        return TriagePolicy(persona)

    async def analyze_session(self, session, turns, persona):
        summary = f"Emergencies: {TriageState(session).emergency_count}"
        return Analysis(summary=summary, inquiry=session.inquiry, resolved=None)


@pytest.fixture
async def clinic_chat(store, model, tmp_path):
    settings = Settings(data=tmp_path / "data", dialog={"persona": "talk"})
    async with Agent(settings, store, model, ClinicPolicies(), CLASSIFIER) as agent:
        yield await agent.start_conversation()


async def test_policy_intercepts_one_message_and_extends_the_answer_to_another(clinic_chat, model):
    assert await get_reply_text(clinic_chat, "I have chest pain") == "Call an ambulance."
    assert model.requests == []
    assert await get_reply_text(clinic_chat, "I have a cold") == "Very well. This is not medical advice."


async def test_only_committed_policy_state_reaches_the_analysis(clinic_chat):
    await read_text(clinic_chat.create_response(UserMessage("I have chest pain", "voice")))
    await run_turn(clinic_chat, "I have chest pain")
    await clinic_chat.end_session()
    analysis = await wait_until(lambda: clinic_chat.session.analysis)
    assert (analysis.summary, analysis.inquiry) == ("Emergencies: 1", "triage")


def test_state_fields_use_the_stored_keys_and_preserve_other_keys():
    stored_call = {"name": "cancel", "arguments": {"number": 7}, "action": "I will cancel.", "heard": True}
    session = Session(id="1", state={"dialog": {"confirming": stored_call, "closed": True, "other": 1}, "cart": []})
    state = DialogState(session)
    assert state.pending_confirmation == PendingConfirmation(
        (PendingCall("cancel", {"number": 7}, "I will cancel."),), heard=True
    )
    state.pending_confirmation, state.is_closed, state.typed_language = state.pending_confirmation, False, "ja"
    assert session.state == {"dialog": {"confirming": stored_call, "typed": "ja", "other": 1}, "cart": []}


def test_merge_preserves_fields_that_changed_since_the_snapshot():
    base = {"dialog": {"active": 1, "failures": 1}, "cart": []}
    modified = {"dialog": {"active": 1, "typed": "ja"}, "cart": ["lamp"]}
    target = {"dialog": {"active": 2, "failures": 1}, "cart": [], "other": 1}
    merge_changes(base, modified, target)
    assert target == {"dialog": {"active": 2, "typed": "ja"}, "cart": ["lamp"], "other": 1}
