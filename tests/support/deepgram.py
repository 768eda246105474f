"""A local server that follows Deepgram's published contract for /v1/listen, /v2/listen (Flux) and /v1/speak.

    async with run_fake_deepgram() as deepgram:     # deepgram.url is the base_url of both [stt] and [tts]
        pcm = deepgram.tones.encode_text("where is my order")     # audio that it recognises
        deepgram.tones.decode_words(agent_audio)                   # what its voice said
        deepgram.stt_faults += [429, "drop"]                # one for each next socket

The faults are those of `socket_server`, and for the voice also those of `aura`.
"""

import re
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import count

from tests.support.aura import AuraSession
from tests.support.socket_server import STTSession, run_socket_server
from tests.support.tones import ToneCodec

_FLUX_PARAMETERS = set(
    "model encoding sample_rate keyterm language_hint numerals mip_opt_out eot_threshold eager_eot_threshold "
    "eot_timeout_ms".split()
)


@dataclass
class FakeDeepgram:
    url: str = ""
    tones: ToneCodec = field(default_factory=ToneCodec)
    stt_faults: list = field(default_factory=list)
    tts_faults: list = field(default_factory=list)
    stt_sockets: list = field(default_factory=list)
    tts_sockets: list = field(default_factory=list)
    endpoints: bool = True
    """If False, it detects no endpoints, as in a noisy room."""
    answers_finalize: bool = True
    withdraws_words: bool = False
    """If True, words appear in an interim result, and the final result is empty."""
    confidence: float = 0.99
    max_keyterm_tokens: int = 500
    has_word_times: bool = True
    """Flux may omit them."""
    word_lag_s: float = 0.0
    """The audio that Flux needs after a word before it reports that word."""
    p_end: float = 0.4
    """Flux's end-of-turn confidence in a pause."""
    drop_after_s: float = 1.1
    """Seconds of audio, received or sent, after which a "drop" fault closes the connection."""
    chunk_pause_s: float = 0.0

    def accepts_keyterms(self, model, keyterms):
        """A token is up to three lowercase letters, or any other byte."""
        keyterms = [keyterms] if isinstance(keyterms, str) else keyterms
        token_count = sum(len(re.findall(rb"[a-z]{1,3}|\S", term.encode())) for term in keyterms)
        is_within_limits = token_count <= self.max_keyterm_tokens and len(keyterms) <= 100
        return not keyterms or (model.startswith(("nova-3", "flux")) and is_within_limits)


@asynccontextmanager
async def run_fake_deepgram():
    deepgram = FakeDeepgram()

    def create_session(socket):
        listening = socket.path.endswith("/listen")
        faults = deepgram.stt_faults if listening else deepgram.tts_faults
        socket.fault = faults.pop(0) if faults else None
        (deepgram.stt_sockets if listening else deepgram.tts_sockets).append(socket)
        if not listening:
            is_valid = socket.query["sample_rate"] in ("8000", "16000", "24000", "32000", "48000")
            return AuraSession(deepgram, socket, socket.websocket) if is_valid else 400
        session = {"/v1/listen": _NovaSession, "/v2/listen": _FluxSession}[socket.path](deepgram, socket)
        accepts_keyterms = deepgram.accepts_keyterms(socket.query["model"], socket.query.get("keyterm", []))
        return session if accepts_keyterms and session.is_valid_query(socket.query) else 400

    async with run_socket_server(create_session, {"type": "Error", "description": "internal"}) as deepgram.url:
        yield deepgram


class _NovaSession(STTSession):
    span_start = last_result = 0.0

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.speakers = {}

    def is_valid_query(self, query):
        return not query["model"].startswith("flux")

    async def handle_message(self, message):
        if message == b"":
            await self.connection.close()
        elif isinstance(message, bytes):
            await self.process_audio(message)
        elif message["type"] == "Finalize" and self.fake.answers_finalize:
            await self.send_result(True, from_finalize=True)

    async def send_results(self):
        if self.words and self.fake.endpoints and self.clock - self.voiced >= 0.07:
            await self.send_result(True, speech_final=True)
        elif self.clock - self.last_result >= 1:
            await self.send_result(False)

    def build_word(self, text, speaker, start, end):
        word = {"word": text.lower(), "punctuated_word": text, "start": start, "end": end}
        if "diarize_model" in self.socket.query:
            word["speaker"] = self.speakers.setdefault(speaker, len(self.speakers))
        return word | {"confidence": self.fake.confidence}

    async def send_result(self, final, **flags):
        if final and self.fake.withdraws_words:
            await self.send_result(False)
            self.words = []
        words = [self.build_word(*word) for word in self.words]
        best = {"transcript": " ".join(word["punctuated_word"] for word in words), "words": words}
        span = {"start": self.span_start, "duration": self.clock - self.span_start}
        await self.send("Results", channel={"alternatives": [best]}, is_final=final, **span, **flags)
        self.last_result = self.clock
        if final:
            self.words, self.span_start = [], self.clock


class _FluxSession(STTSession):
    turn_start = last_result = 0.0
    turn_index, state = 0, None

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.sequence_ids, self.turn_words = count(), []

    def is_valid_query(self, query):
        model = re.fullmatch(r"flux-general-(en|multi)(-v1\.[05])?", query["model"])
        threshold = float(query.get("eot_threshold", 0.7))
        return (
            model
            and set(query) <= _FLUX_PARAMETERS
            and (model[1] == "multi" or "language_hint" not in query)
            and 0.5 <= threshold <= 1
            and 0.3 <= float(query.get("eager_eot_threshold", 0.3)) <= min(threshold, 0.9)
            and 500 <= int(query.get("eot_timeout_ms", 5000)) <= 60_000
        )

    async def send(self, kind, **fields):
        if (sequence_id := next(self.sequence_ids)) == 0:
            await super().send("Connected", sequence_id=0)
            sequence_id = next(self.sequence_ids)
        await super().send(kind, sequence_id=sequence_id, **fields)

    async def handle_message(self, message):
        if isinstance(message, bytes):
            await self.process_audio(message)
        elif message["type"] == "ForceEndTurn" and self.state:
            await self.send_turn_info("EndOfTurn", trigger="manual")
        elif message["type"] == "ForceEndTurn":
            if self.fake.answers_finalize:
                await self.send("Warning", code="FORCE_END_TURN_NO_ACTIVE_TURN", description="no turn")
        elif message["type"] == "Configure":
            is_valid = self.fake.accepts_keyterms("flux", message.get("keyterms", []))
            await self.send("ConfigureSuccess" if is_valid else "ConfigureFailure")
        else:
            if message["type"] != "CloseStream":
                await self.send("Error", code="UNPARSABLE_CLIENT_MESSAGE", description="unknown type")
            await self.connection.close()

    @property
    def p_end(self):
        return self.fake.p_end if self.state and self.clock - self.voiced >= 0.07 else 0.01

    async def send_results(self):
        query = self.socket.query
        while self.words and self.words[0][3] + self.fake.word_lag_s <= self.clock:
            self.turn_words.append(self.words.pop(0))
        is_eager = self.p_end >= float(query.get("eager_eot_threshold", 2))
        if self.turn_words and not self.state:
            await self.send_turn_info("StartOfTurn")
        elif self.state and float(query.get("eot_threshold", 0.7)) <= self.p_end < 1:
            await self.send_turn_info("EndOfTurn", trigger="model")
        elif self.state and self.clock - self.voiced >= int(query.get("eot_timeout_ms", 5000)) / 1000:
            await self.send_turn_info("EndOfTurn", trigger="timeout")
        elif is_eager != (self.state == "EagerEndOfTurn"):
            await self.send_turn_info("EagerEndOfTurn" if is_eager else "TurnResumed")
        elif self.clock - self.last_result >= 0.23:
            await self.send_turn_info("Update")

    async def send_turn_info(self, event, **fields):
        words = [
            {"word": text, "confidence": self.fake.confidence}
            | ({"start": start, "end": end} if self.fake.has_word_times else {})
            for text, _, start, end in ([] if event == "EndOfTurn" and self.fake.withdraws_words else self.turn_words)
        ]
        await self.send(
            "TurnInfo",
            event=event,
            turn_index=self.turn_index,
            audio_window_start=self.turn_start,
            audio_window_end=self.clock,
            transcript=" ".join(word["word"] for word in words),
            words=words,
            end_of_turn_confidence=self.p_end,
            **fields,
        )
        self.last_result = self.clock
        if event == "EndOfTurn":
            self.turn_words, self.turn_start, self.turn_index, self.state = [], self.clock, self.turn_index + 1, None
        elif event != "Update":
            self.state = event
