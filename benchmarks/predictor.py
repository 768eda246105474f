"""CPU cost of the speaker-change predictor, and its predictions on desk turns: python -m benchmarks.predictor"""

import argparse
import asyncio
import itertools
import statistics
import time
from pathlib import Path

from crosstalk.providers.local.turn_model.predictor import WEIGHTS_DIRECTORY, LocalPredictor
from crosstalk.turns.transcript import CALLER
from tests.support.desk_turns import CONFIDENT_P_CHANGE, DURATION_MODELS, generate_call_words, predict_desk_turns

WORDS_PER_MINUTE = 150
MEASURED_WORD_COUNT = 300


async def measure_cpu_cost(predictor: LocalPredictor, minutes: int) -> str:
    """Return the table row of CPU times after `minutes` of conversation."""
    words = generate_call_words(minutes * WORDS_PER_MINUTE + MEASURED_WORD_COUNT)
    forecast, prediction_ms, continuation_ms = predictor.open(), [], []
    forecast.read(words[:-MEASURED_WORD_COUNT])
    await forecast.predict([])
    for _, turn in itertools.groupby(words[-MEASURED_WORD_COUNT:], lambda word: word.speaker):
        turn_words = list(turn)
        for length in range(1, len(turn_words) + 1 if turn_words[0].speaker == CALLER else 0):
            for operation, durations_ms in (
                (forecast.predict, prediction_ms),
                (forecast.continuation, continuation_ms),
            ):
                initial_cpu_s = time.process_time()
                await operation(turn_words[:length])
                durations_ms.append(1000 * (time.process_time() - initial_cpu_s))
        forecast.read(turn_words)
    values = statistics.median(prediction_ms), max(prediction_ms), statistics.median(continuation_ms)
    return f"| {minutes} min | {' | '.join(f'{value:.2f}' for value in values)} |"


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path, default=WEIGHTS_DIRECTORY)
    predictor = LocalPredictor(parser.parse_args().weights)

    print("CPU milliseconds. A turn's first prediction is the slowest, because it also processes the agent's words.\n")
    print("| Call duration | Prediction, median | Prediction, maximum | Continuation, median |")
    print("|---|---:|---:|---:|")
    for minutes in (1, 10, 100):
        print(await measure_cpu_cost(predictor, minutes))

    print(
        f"\n| Word durations | Ends at {CONFIDENT_P_CHANGE} or more | Pauses at {CONFIDENT_P_CHANGE} or more | "
        "Median at ends | Median at pauses |"
    )
    print("|---|---:|---:|---:|---:|")
    for name, duration_model in DURATION_MODELS.items():
        groups = await predict_desk_turns(predictor, duration_model)
        confident_counts = [
            f"{sum(probability >= CONFIDENT_P_CHANGE for probability in probabilities)} of {len(probabilities)}"
            for probabilities in groups
        ]
        medians = [f"{statistics.median(probabilities):.2f}" for probabilities in groups]
        print(f"| {name} | {' | '.join([*confident_counts, *medians])} |")


if __name__ == "__main__":
    asyncio.run(main())
