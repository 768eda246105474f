"""The local end-of-turn predictor for live calls and replay. docs/predictor.md is its model card."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import batched
from pathlib import Path

from crosstalk.config import Settings
from crosstalk.providers.local import scheduler
from crosstalk.providers.local.turn_model.decoder import Decoder, DecoderState
from crosstalk.resources import ASSETS
from crosstalk.turns.prediction import Prediction
from crosstalk.turns.transcript import Word

WEIGHTS_DIRECTORY = ASSETS / "predictor"

_BLOCK_WORDS = 64  # words in one job: it bounds the transformer's batch, and lets other jobs run between blocks
_CACHED_STATES = 64
"""The open turn's states that are kept at its end. A state is 0.6 MB at most, and an STT revises only recent words."""


class LocalForecast:
    """Implements `AudioForecast`: incremental prediction for one conversation."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._committed = decoder.initial_state
        self._pending_words: deque[Word] = deque()
        self._received_count = self._committed_count = 0
        # The open turn as last decoded, so that only revised words are decoded again.
        self._turn_words: list[Word] = []
        self._turn_states: dict[int, DecoderState] = {}  # by word count
        self._lock = threading.Lock()

    def read(self, words: Sequence[Word]) -> None:
        self._pending_words.extend(words)
        self._received_count += len(words)
        # Decoded now, so that no prediction waits for them.
        scheduler.submit_job(scheduler.Priority.NORMAL, partial(self._decode_turn, self._received_count, None))

    async def predict(self, words: Sequence[Word]) -> Prediction:
        return await self.predict_with_audio(words, b"")

    async def predict_with_audio(self, words: Sequence[Word], pcm: bytes) -> Prediction:
        decode_turn = partial(self._decode_turn, self._received_count, tuple(words))
        predict_turn = self._decoder.predict_turn
        return await scheduler.run_job(scheduler.Priority.PREDICTION, lambda: predict_turn(decode_turn(), pcm))

    async def continuation(self, words: Sequence[Word]) -> tuple[str, str]:
        decode_turn = partial(self._decode_turn, self._received_count, tuple(words))
        generate_continuation = self._decoder.generate_continuation
        return await scheduler.run_job(scheduler.Priority.NORMAL, lambda: generate_continuation(decode_turn()))

    def _decode_turn(self, word_count: int, words: Sequence[Word] | None) -> DecoderState:
        """Commit the first `word_count` words read, and return the state after them and the open turn `words`."""
        with self._lock:
            if final_words := [self._pending_words.popleft() for _ in range(word_count - self._committed_count)]:
                self._committed, self._committed_count = self._decode_with_cache(final_words), word_count
                self._turn_words, self._turn_states = [], {}
            return self._decode_with_cache(words) if words else self._committed

    def _decode_with_cache(self, words: Sequence[Word]) -> DecoderState:
        pairs = enumerate(zip(words, self._turn_words, strict=False))
        same_count = next((index for index, (new, old) in pairs if new != old), min(len(words), len(self._turn_words)))
        states = {0: self._committed} | {n: state for n, state in self._turn_states.items() if n <= same_count}
        for block in batched(words[max(states) :], _BLOCK_WORDS, strict=False):
            count = max(states)
            states = {n: state for n, state in states.items() if n > count - _CACHED_STATES}
            states.update(enumerate(self._decoder.decode_words(states[count], block), count + 1))
        self._turn_words, self._turn_states = list(words), states
        return states[len(words)]


class LocalPredictor:
    """Implements `AudioPredictor` for English and Japanese, with the weights in `directory`."""

    def __init__(self, directory: Path) -> None:
        self._decoder = Decoder(directory)
        self.corpora = [*self._decoder.lstm.corpora, "Harper Valley"]
        """The training corpora. Scores on these overestimate accuracy."""

    def knows(self, language: str) -> bool:
        return language.lower().split("-")[0] in ("en", "ja")

    def open(self) -> LocalForecast:
        return LocalForecast(self._decoder)

    async def predict_all(self, words: Sequence[Word]) -> list[Prediction]:
        return await self.predict_all_with_audio(words, lambda _: None)

    async def predict_all_with_audio(
        self, words: Sequence[Word], get_audio: Callable[[Word], bytes | None]
    ) -> list[Prediction]:
        # A word is known only once it has ended, so overlapping words are decoded in order of end time.
        order = sorted(range(len(words)), key=lambda index: (words[index].end, words[index].start))
        predictions: dict[int, Prediction] = {}

        def predict_block(state: DecoderState, block: tuple[int, ...]) -> DecoderState:
            states = self._decoder.decode_words(state, [words[index] for index in block])
            for index, state in zip(block, states, strict=True):
                predictions[index] = self._decoder.predict_turn(state, get_audio(words[index]))
            return state

        state = self._decoder.initial_state
        for block in batched(order, _BLOCK_WORDS, strict=False):
            state = await scheduler.run_job(scheduler.Priority.BACKGROUND, partial(predict_block, state, block))
        return [predictions[index] for index in range(len(words))]


@cache
def _load_bundled_predictor() -> LocalPredictor:
    return LocalPredictor(WEIGHTS_DIRECTORY)


def load_predictor(settings: Settings) -> LocalPredictor:
    """Return the predictor with the bundled weights, which is loaded once for each process."""
    return _load_bundled_predictor()
