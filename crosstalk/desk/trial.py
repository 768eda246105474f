"""Trial questions, with which the admin page and `crosstalk knowledge test` show how chat would answer."""

from collections.abc import Sequence
from dataclasses import dataclass

from crosstalk.desk.retrieval import Retriever
from crosstalk.desk.turn_policy import SupportTurnPolicy
from crosstalk.dialog.agent import Agent
from crosstalk.dialog.masking import mask_messages
from crosstalk.dialog.model import Message
from crosstalk.store.models import Source

_PASSAGE_COUNT = 5


@dataclass(frozen=True, slots=True)
class TrialAnswer:
    """The reply to a trial question, and the passages behind it."""

    reply: str
    found: bool
    passages: Sequence[Source]
    """The five best passages, even if they hold no answer."""
    sources: Sequence[Source]
    """The passages on which the reply is based."""


async def answer_trial_question(
    agent: Agent, retriever: Retriever, question: str, history: Sequence[Message] = ()
) -> TrialAnswer:
    """Answer `question` after `history` with the first grounded persona of `agent`. Nothing is stored."""
    *history, message = mask_messages([*history, Message("user", question)])
    personas = list(agent.personas.values())
    persona = next((persona for persona in personas if persona.grounded), personas[0])
    response = await agent.create_dry_run(persona, message.content, history)
    reply = "".join([chunk async for chunk in response.stream_text()]).strip()
    policy = response.turn_policy if isinstance(response.turn_policy, SupportTurnPolicy) else None
    retrieval = (policy and policy.retrieval) or await retriever.search_passages(message.content, history, rerank=True)
    found, sources = (policy.has_answer, policy.sources) if policy else (False, [])
    return TrialAnswer(reply, found, retrieval.ranked[:_PASSAGE_COUNT], sources)
