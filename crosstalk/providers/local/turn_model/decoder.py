"""Runs both language models over a conversation's words, and turns their outputs and prosody into a prediction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from crosstalk.providers.local.turn_model.features import FeatureExtractor
from crosstalk.providers.local.turn_model.fusion import load_fusion
from crosstalk.providers.local.turn_model.japanese import compute_ending_log_odds
from crosstalk.providers.local.turn_model.lstm import LSTMState, TurnLSTM
from crosstalk.providers.local.turn_model.prosody import compute_prosody_features
from crosstalk.providers.local.turn_model.transformer import TransformerState, TurnTransformer
from crosstalk.text.scripts import JAPANESE_LETTER
from crosstalk.turns.prediction import Prediction
from crosstalk.turns.transcript import AGENT, CALLER, Word

LSTM_FILE, TRANSFORMER_FILE, FUSION_FILE = "weights.safetensors", "transformer.onnx", "fusion.safetensors"

_TRANSFORMER_SHARE = 0.4
"""Its weight for any speaker but a caller, whose weights are fitted on recorded calls."""
_TAIL_CHARACTERS = 40
_CONTINUATION_WORDS = 8
_WORD_S, _TURN_GAP_S = 0.25, 0.5


@dataclass(frozen=True, slots=True)
class DecoderState:
    """A conversation as it stands after `word`. Decoding further words leaves it unchanged."""

    lstm: LSTMState
    transformer: TransformerState
    extractor: FeatureExtractor
    word: Word | None = None
    turn_tail: str = ""
    """The last characters of the speaker's turn."""
    is_call: bool = False


class Decoder:
    """The models in `directory`. Raises `ProviderError` if one is unreadable. Every method blocks."""

    def __init__(self, directory: Path) -> None:
        self.lstm = TurnLSTM(directory / LSTM_FILE)
        self._transformer = TurnTransformer(directory / TRANSFORMER_FILE)
        self._fusion = load_fusion(directory / FUSION_FILE)
        self.initial_state = DecoderState(self.lstm.initial_state, self._transformer.initial_state, FeatureExtractor())

    def decode_words(self, state: DecoderState, words: Sequence[Word]) -> list[DecoderState]:
        """Return the state after each of `words`, which follow `state`."""
        transformer_state, states, token_rows = state.transformer, [], []
        for word in words:
            state, rows = self._advance_lstm(state, word)
            states.append(state)
            token_rows.append(rows)
        transformer_states = iter(self._transformer.run_tokens(transformer_state, list(chain(*token_rows))))
        for index, rows in enumerate(token_rows):
            for _ in rows:
                transformer_state = next(transformer_states)
            states[index] = replace(states[index], transformer=transformer_state)
        return states

    def predict_turn(self, state: DecoderState, pcm: bytes | None = None) -> Prediction:
        """Return the prediction after `state`. `pcm` is the audio that `AudioForecast` describes."""
        lstm = self.lstm.predict_turn(state.lstm, state.is_call)
        stop = lstm.stop
        if JAPANESE_LETTER.search(state.turn_tail):
            change, stop = compute_ending_log_odds(state.turn_tail), -math.inf  # no estimate, so never interrupt
        elif state.word and state.word.speaker.startswith(CALLER):
            change = self._fusion.combine_text(lstm.change, state.transformer.log_odds)
        else:
            change = lstm.change + _TRANSFORMER_SHARE * (state.transformer.log_odds + lstm.prior - lstm.change)
        if pcm and (prosody := compute_prosody_features(pcm)) is not None:
            change = self._fusion.add_prosody(change, prosody)
        return Prediction(*(0.5 + 0.5 * math.tanh(log_odds / 2) for log_odds in (change, stop)))

    def generate_continuation(self, state: DecoderState) -> tuple[str, str]:
        """Return the likely next speaker, and their next few words according to the LSTM, which knows only English."""
        speaker, time_s = (state.word.speaker, state.word.end) if state.word else (CALLER, 0.0)
        if switched := self.predict_turn(state).p_change > 0.5:
            speaker, time_s = CALLER if speaker == AGENT else AGENT, time_s + _TURN_GAP_S
        if JAPANESE_LETTER.search(state.turn_tail):
            return speaker, ""
        texts = [state.word.text.lower()] if state.word else [""]
        for _ in range(_CONTINUATION_WORDS):
            # A small model soon loops, so no word is generated twice.
            candidates = self.lstm.predict_next_words(state.lstm, switched, len(texts) + 1)
            texts.append(next(text for text in candidates if text not in texts))
            state, _ = self._advance_lstm(state, Word(speaker, texts[-1], time_s, time_s + _WORD_S))
            time_s, switched = time_s + _WORD_S, False
            if len(texts) > 3 and self.lstm.predict_turn(state.lstm, state.is_call).change > math.log(0.8 / 0.2):
                break
        return speaker, " ".join(text.capitalize() if text.split("'")[0] == "i" else text for text in texts[1:])

    def _advance_lstm(self, state: DecoderState, word: Word) -> tuple[DecoderState, list[tuple[int, list[float]]]]:
        """Return `state` after `word` but for the transformer, and the word's token ids with their features."""
        lstm_state, extractor = state.lstm, state.extractor.fork()
        rows = [(self.lstm.get_token_id(token), features) for token, features in extractor.extract_features(word)]
        for token_id, features in rows:
            lstm_state = self.lstm.run_token(lstm_state, token_id, features)
        is_same_turn = state.word is not None and state.word.speaker == word.speaker
        turn_tail = (state.turn_tail * is_same_turn + word.text)[-_TAIL_CHARACTERS:]
        is_call = state.is_call or word.speaker in (AGENT, CALLER)
        return DecoderState(lstm_state, state.transformer, extractor, word, turn_tail, is_call), rows
