"""Accuracy of order lookup when numbers and names pass through the local TTS and STT before the dialog."""

import json
import random
import re

from num2words import num2words

from crosstalk.config import Settings
from crosstalk.desk.orders.access import OrderAccess
from crosstalk.desk.orders.lookup_tool import build_order_tools
from crosstalk.desk.orders.order_numbers import generate_order_number
from crosstalk.desk.policy import create_agent
from crosstalk.desk.responder.model import ExtractiveModel
from crosstalk.dialog.agent import Agent
from crosstalk.dialog.conversation import Conversation
from crosstalk.dialog.interfaces import UserMessage
from crosstalk.providers.local.stt.provider import load_local_stt
from crosstalk.providers.local.tts.provider import load_local_tts
from crosstalk.store.desk_models import Order
from crosstalk.store.factory import open_store
from crosstalk.turns.transcript import join_words
from crosstalk.voice.speech import LISTEN_RATE_HZ
from tests.support.dialog import CLASSIFIER, FakeRetriever, ScriptedModel, read_text
from tests.support.records import build_order

FIRST_NAMES = "Katherine Stephen José Priya Mohammed Zoë Geoffrey Aisha Daniel Hannah Kenji Laura Philip Olivia".split()
LAST_NAMES = "Sample Meyer Clarke García Patel Thompson Reid Okafor Wright Tanaka Kowalski O'Brien Fischer".split()
LEAD_INS = ("{}.", "It's {}.", "My order number is {}.", "Yes, the number is {}, I think.")
TEMPLATES = {
    "en": (LEAD_INS, "No, it's {}.", "The name is {}."),
    "ja": (("{}です。", "注文番号は、{}です。"), "いいえ、{}です。", "名前は、{}です。"),
}
NAMES = {
    "en": (FIRST_NAMES, LAST_NAMES),
    "ja": ("見本 山田 佐藤 渡辺 高橋 伊藤 中村 斎藤".split(), "花子 太郎 健一 美咲 大輔 陽子 直樹 恵".split()),
}
KANA = "ゼロ イチ ニー サン ヨン ゴー ロク ナナ ハチ キュウ".split()
LETTERS = dict(zip("BCDFHJKMQRTWX", "bee see dee eff aitch jay kay em cue are tee double-you ex".split(), strict=True))
SILENCE = bytes(LISTEN_RATE_HZ // 2)


def verbalize_digits(group):
    """Return `group` as one word per digit or letter."""
    return " ".join(LETTERS.get(character) or num2words(character) for character in group)


def verbalize_doubles(group):
    """Return `group` digit by digit, with "double" for a repeated digit and "oh" for zero."""
    return re.sub(r"\b(\w+) \1\b", r"double \1", verbalize_digits(group)).replace("zero", "oh")


def verbalize_pairs(group):
    """Return `group` as two-digit numbers."""
    return " ".join(verbalize_digits(pair) if pair < "10" else num2words(pair) for pair in re.findall("..", group))


def verbalize_kana(group):
    """Return `group` as Japanese digit names."""
    return "".join(KANA[int(digit)] for digit in group)


def generate_eight_digit_number(rng):
    """Return an order number of eight digits whose second digit is repeated."""
    number = str(rng.randrange(10**6, 10**7))
    return f"{number[:2]}{number[1:3]}-{number[3:]}"


def generate_alphanumeric_number(rng):
    """Return an order number of two letters and four digits."""
    return f"{''.join(rng.sample(sorted(LETTERS), 2))}-{rng.randrange(1000, 10_000)}"


STYLES = {
    "Generated, digit by digit": (generate_order_number, verbalize_digits),
    "Generated, in pairs": (generate_order_number, verbalize_pairs),
    "Eight digits, with “double” and “oh”": (generate_eight_digit_number, verbalize_doubles),
    "Two letters and four digits": (generate_alphanumeric_number, verbalize_digits),
    "Generated, in Japanese": (generate_order_number, verbalize_kana),
}


class SimulatedCaller:
    """Synthesizes and transcribes each utterance, and logs it with the agent's reply."""

    def __init__(self, settings: Settings):
        self._tts, self._stt = load_local_tts(settings), load_local_stt(settings)
        self.voices = {choice.language: choice.id for choice in reversed(self._tts.choices())}
        self.log = []

    async def send_utterance(self, conversation: Conversation, text, expected):
        """Send the transcript of the synthesized `text`. Return the turn's last tool result, or an empty dict."""
        language = conversation.session.language
        audio = self._tts.synthesize_pcm(text, LISTEN_RATE_HZ, self.voices[language])
        transcript = join_words(self._stt.transcribe(SILENCE + audio + SILENCE, language))
        reply = conversation.create_response(UserMessage(transcript, "voice"))
        reply.commit()
        await read_text(reply)
        turn = (await reply.finish_turn()).turn
        self.log.append({"expected": expected, "text": text, "transcript": transcript, "reply": turn.text})
        return turn.tools[-1].result if turn.tools else {}


async def run_lookup_call(agent: Agent, caller: SimulatedCaller, expected_order: Order, spoken_number, language, rng):
    """Look up `expected_order`, retrying once: the number or a Japanese name is repeated, an English name spelled.

    Return the flags (found at once, found by the retry, wrong order, name accepted, name accepted by the retry).
    """
    lead_ins, correction, introduction = TEMPLATES[language]
    conversation = await agent.start_conversation(
        mode="voice", inquiry="order", language=language, client=expected_order.id
    )
    await conversation.create_fixed_response("greeting", "voice").finish_turn()
    found = [
        (await caller.send_utterance(conversation, rng.choice(lead_ins).format(spoken_number), expected_order.id)).get(
            "number"
        )
    ]
    if not found[0]:
        found.append(
            (await caller.send_utterance(conversation, correction.format(spoken_number), expected_order.id)).get(
                "number"
            )
        )
    name_accepted = found[-1] and "items" in await caller.send_utterance(
        conversation, introduction.format(expected_order.name), expected_order.name
    )
    spelled = (
        ", ".join(expected_order.name.split()[-1].upper().replace("'", "")) if language == "en" else expected_order.name
    )
    name_accepted_on_retry = name_accepted or (
        found[-1] and "items" in await caller.send_utterance(conversation, f"{spelled}.", expected_order.name)
    )
    return (
        found[0] == expected_order.id,
        found[-1] == expected_order.id,
        found[-1] not in (None, expected_order.id),
        bool(name_accepted),
        bool(name_accepted_on_retry),
    )


async def measure_accuracy(directory, call_count, seed, log_path):
    """Run `call_count` calls for each dictation style, and return the Markdown table."""
    settings, rng = Settings(data=directory), random.Random(seed)
    caller, model = SimulatedCaller(settings), ExtractiveModel(FakeRetriever(), ScriptedModel())
    rows = ["| Number | Calls | Found at once | By the second try | Wrong order | Name accepted | By the second try |"]
    rows.append(f"|---|{'---:|' * 6}")
    async with (
        open_store(settings) as store,
        create_agent(
            settings, store, model, FakeRetriever(), CLASSIFIER, build_order_tools(OrderAccess(store, settings))
        ) as agent,
    ):
        for style, (generate_number, verbalize) in STYLES.items():
            if (language := "ja" if verbalize is verbalize_kana else "en") not in caller.voices:
                continue
            names = (" ".join(map(rng.choice, NAMES[language])) for _ in range(1000))
            orders = list(
                {
                    record.id: record for record in (build_order(generate_number(rng), name=name) for name in names)
                }.values()
            )
            await store.save_orders(orders)
            results = [
                await run_lookup_call(
                    agent,
                    caller,
                    expected_order,
                    ", ".join(map(verbalize, expected_order.id.split("-"))),
                    language,
                    rng,
                )
                for expected_order in orders[:call_count]
            ]
            counts = (str(sum(flags)) for flags in zip(*results, strict=True))
            rows.append(f"| {style} | {call_count} | {' | '.join(counts)} |")
    if log_path:
        log_path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in caller.log), encoding="utf-8")
    return "\n".join(rows)
