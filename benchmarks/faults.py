"""Time until a customer is notified of a persistent provider or store failure: python -m benchmarks.faults"""

import asyncio
import tempfile
from pathlib import Path

from tests.support import store_faults
from tests.support.faults import CAUSES, JOBS, run_fault_cases
from tests.support.mongo import create_optional_mongod

PROVIDER_LABELS = {
    "listen": "Deepgram Nova STT",
    "flux": "Deepgram Flux STT",
    "live": "OpenAI STT, live",
    "transcription": "OpenAI STT, files",
    "voice": "Deepgram Aura TTS",
    "cartesia": "Cartesia TTS",
    "elevenlabs": "ElevenLabs TTS",
    "speech": "OpenAI-compatible TTS",
    "reply": "LLM, in a call",
    "chat": "LLM, in chat",
    "prediction": "Hosted prediction (time to the reply)",
}


def measure_provider_failures(directory: Path) -> None:
    """Print the notification delay for each provider and failure mode."""
    results = asyncio.run(run_fault_cases(directory))
    print("Seconds from the request to the provider or store until the customer is notified. The limit is 5.\n")
    print(f"| Provider | {' | '.join(map(str, CAUSES))} |\n|---|{'---:|' * len(CAUSES)}")
    for job in JOBS:
        cells = (f"{results[job, failure].wait_s:.1f}" if (job, failure) in results else "-" for failure in CAUSES)
        print(f"| {PROVIDER_LABELS[job]} | {' | '.join(cells)} |")


def measure_store_failures(directory: Path) -> None:
    """Print the notification delay for each store failure mode and customer scenario."""
    scenarios = store_faults.CUSTOMERS
    print(f"\n| Store | {' | '.join(scenarios)} |\n|---|{'---:|' * len(scenarios)}")
    with create_optional_mongod(directory / "mongod") as mongod:
        for case in store_faults.list_fault_cases(
            mongod
        ):  # sequential, so that the fakes' CPU time does not inflate the results
            waits_s = asyncio.run(store_faults.run_fault_cases([case], directory, mongod))[case].waits_s
            print(f"| {', '.join(case)} | {' | '.join(f'{wait_s:.1f}' for wait_s in waits_s.values())} |")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        measure_provider_failures(Path(directory))
        measure_store_failures(Path(directory))


if __name__ == "__main__":
    main()
