"""The desk's dialog policies. A persona's `grounded` key selects one when a conversation is loaded."""

from collections.abc import Sequence
from typing import Any

from crosstalk.config import Settings
from crosstalk.desk.analysis import INQUIRIES, SessionAnalyzer
from crosstalk.desk.collected_fields import collect_fields
from crosstalk.desk.handoff import MESSAGE_STAGES, HandoffState
from crosstalk.desk.retrieval import Retriever
from crosstalk.desk.turn_policy import CommonTurnPolicy, SupportTurnPolicy
from crosstalk.dialog.agent import Agent
from crosstalk.dialog.hooks import Hooks
from crosstalk.dialog.model import Model
from crosstalk.dialog.policy import DialogPolicy, TurnContext, TurnPolicy
from crosstalk.dialog.tools.base import Tool
from crosstalk.errors import validate_choice
from crosstalk.i18n import FALLBACK_LANGUAGE, choose_message, get_message, join_sentences
from crosstalk.nlu.classifier import IntentClassifier
from crosstalk.personas import Persona
from crosstalk.store.desk_models import Shop
from crosstalk.store.interface import ConversationStore
from crosstalk.store.models import Analysis, Session, Turn
from crosstalk.text.scripts import detect_message_language

_TAG_INSTRUCTIONS = (
    "End with a hidden mark when one fits: [unknown] if you lacked the facts to answer; "
    "[person] if the customer wants a human (then ask for their message); [done] if they need nothing more. "
    "Never say that a message is saved or passed on unless told to."
)


class OpenPolicy(DialogPolicy):
    """The policy of an ungrounded persona. It has no retrieval, handoff, built-in tool or shop wording."""

    def start_turn(self, context: TurnContext) -> TurnPolicy:
        return CommonTurnPolicy(context)


class SupportPolicy(DialogPolicy):
    """The policy of a grounded persona, which speaks for `shop`. `has_transfer_number` enables call transfer."""

    sends_waiting_notice = False
    identifier_description = "an order number"

    def __init__(
        self, persona: Persona, shop: Shop, retriever: Retriever, *, is_generative: bool, has_transfer_number: bool
    ) -> None:
        super().__init__(persona, shop.time_zone)
        self._shop, self._retriever = shop, retriever
        self._is_generative, self._has_transfer_number = is_generative, has_transfer_number

    def get_greeting(self, session: Session, language: str) -> str:
        if not HandoffState(session).has_missed_transfer:
            return super().get_greeting(session, language)
        keys = "handoff.nobody_available", "handoff.ask_message"
        return join_sentences([get_message(key, language) for key in keys], language)

    def build_instructions(self) -> str:
        company = f"The company is {self._shop.name}. " if self._shop.name else ""
        return f"{self.persona.instructions}\n{company}{self._format_current_date()} {_TAG_INSTRUCTIONS}"

    def expects_verbatim_message(self, session: Session) -> bool:
        return HandoffState(session).stage in MESSAGE_STAGES

    def start_turn(self, context: TurnContext) -> TurnPolicy:
        session = context.tool_context.session
        is_transferable = session.channel == "phone" and not HandoffState(session).has_missed_transfer
        can_transfer = self._has_transfer_number and is_transferable
        return SupportTurnPolicy(context, self._retriever, is_generative=self._is_generative, can_transfer=can_transfer)

    def _get_default_greeting(self, session: Session, language: str) -> str:
        """Return the shop's greeting if it is written in `language`, or else the one for the session's inquiry."""
        shop_greeting, shop_name = self._shop.greeting.strip(), self._shop.name
        if shop_greeting and detect_message_language(shop_greeting, FALLBACK_LANGUAGE) == language:
            return shop_greeting
        salutation = get_message("greeting.welcome" if shop_name else "greeting.hello", language, shop=shop_name)
        return join_sentences((salutation, choose_message(f"greeting.{session.inquiry}", language)), language)

    def _is_default_tool(self, tool: Tool) -> bool:
        return True


class DeskPolicyProvider:
    """The desk's `PolicyProvider`."""

    def __init__(
        self,
        settings: Settings,
        store: ConversationStore,
        model: Model,
        retriever: Retriever,
        classifier: IntentClassifier,
    ) -> None:
        self._store, self._model, self._retriever = store, model, retriever
        self._has_transfer_number = bool(settings.phone.transfer_to)
        self._analyzer = SessionAnalyzer(model, classifier)

    def resolve_inquiry(self, inquiry: str | None) -> str:
        """Return `inquiry`, or "other" if it is None. Raises `BadInputError` if it is not in `INQUIRIES`."""
        return validate_choice("inquiry", inquiry or "other", INQUIRIES)

    async def create_policy(self, persona: Persona) -> DialogPolicy:
        """Return the policy for `persona`, with the settings that the admin page has stored. Raises `StoreError`."""
        shop = await self._store.get_shop()
        if not persona.grounded:
            return OpenPolicy(persona, shop.time_zone)
        return SupportPolicy(
            persona,
            shop,
            self._retriever,
            is_generative=self._model.generative,
            has_transfer_number=self._has_transfer_number,
        )

    def collect_fields(self, session: Session) -> dict[str, Any]:
        return collect_fields(session)

    async def analyze_session(self, session: Session, turns: Sequence[Turn], persona: Persona) -> Analysis:
        """Return the post-call analysis of `session`, a conversation with `persona`."""
        return await self._analyzer.analyze_session(session, turns, is_grounded=persona.grounded)


def create_agent(
    settings: Settings,
    store: ConversationStore,
    model: Model,
    retriever: Retriever,
    classifier: IntentClassifier,
    tools: Sequence[Tool] = (),
    hooks: Hooks | None = None,
) -> Agent:
    """Return an `Agent` that uses the desk's policies."""
    return Agent(
        settings,
        store,
        model,
        DeskPolicyProvider(settings, store, model, retriever, classifier),
        classifier,
        tools,
        hooks,
    )
