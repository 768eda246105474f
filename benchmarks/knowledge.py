"""Duration of document upload, indexing and retrieval: python -m benchmarks.knowledge [--passages N]"""

import argparse
import asyncio
import itertools
import random
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager
from multiprocessing import get_context

import numpy as np
import psutil

from benchmarks.stores import StoreBackend, open_store_backends
from crosstalk.config import Settings
from crosstalk.desk.knowledge.knowledge_base import KnowledgeBase
from crosstalk.desk.sample_data import install_sample
from crosstalk.dialog.model import Message
from crosstalk.nlu.embedding_cache import NO_CACHE
from crosstalk.nlu.retrieval_models import Vectors
from crosstalk.providers.local.retrieval import LocalEmbedder, LocalReranker
from crosstalk.store.factory import open_store
from crosstalk.store.interface import Store
from tests.support.documents import build_docx, build_pdf

FAQ_TEMPLATES = {
    "Do you deliver on Sundays?": "{} delivers on every day but Sunday",
    "Is there somewhere to park my bike?": "There is parking for bikes behind {}",
    "Can I pay by credit card?": "{} accepts all major credit cards",
    "Can I bring my dog?": "Dogs are not allowed at {}",
    "Is it accessible by wheelchair?": "{} has a ramp and a lift",
    "How long does a refund take?": "{} refunds within five days",
}
QUESTION_TEMPLATES = ["um and could you tell me {}", "{}", "okay great, one more thing, {}"]
PAIRS_PER_BRANCH, PAIRS_PER_FILE = 24, 12_000


class QueryOnlyEmbedder(LocalEmbedder):
    """Embeds queries with the real model, and gives passages random vectors, which cost the same to search."""

    async def embed(self, texts: Sequence[str], *, urgent: bool) -> Vectors:
        if urgent:
            return await super().embed(texts, urgent=True)
        return np.random.default_rng(0).random((len(texts), 384), np.float32) - np.float32(0.5)


def generate_word(rng: random.Random) -> str:
    """Return a random word of three syllables."""
    return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(3))


def generate_faq(pair_count: int, seed: int) -> tuple[str, list[str]]:
    """Return a document of `pair_count` question-answer pairs under branch-name headings, and the branch names."""
    rng = random.Random(seed)
    streets = [generate_word(rng) for _ in range(2000)]
    names = [f"{generate_word(rng)} {generate_word(rng)} Store".title() for _ in range(pair_count // PAIRS_PER_BRANCH)]
    lines = []
    for name in names:
        lines.append(f"# {name}")
        for question, answer in itertools.islice(itertools.cycle(FAQ_TEMPLATES.items()), PAIRS_PER_BRANCH):
            lines.append(f"Q: {question}\nA: {answer.format(name)}, in {' and '.join(rng.sample(streets, 2))}.")
    return "\n\n".join(lines), names


async def time_operation(operation: Awaitable[object]) -> tuple[float, float]:
    """Await `operation`, and return its wall-clock and process CPU time in milliseconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    await operation
    return (time.perf_counter() - wall) * 1000, (time.process_time() - cpu) * 1000


@asynccontextmanager
async def open_knowledge_base(
    settings: Settings, embedder: LocalEmbedder
) -> AsyncIterator[tuple[Store, KnowledgeBase]]:
    """Yield a store and a knowledge base on it that uses `embedder`."""
    async with open_store(settings) as store:
        knowledge = KnowledgeBase(settings.knowledge, store, embedder, LocalReranker(), NO_CACHE)
        try:
            yield store, knowledge
        finally:
            await knowledge.close()


async def measure_uploads(backend: StoreBackend) -> dict[str, float]:
    """Return the milliseconds to upload and embed each test document, by label."""
    faq_text = generate_faq(120, 0)[0]
    async with open_knowledge_base(backend.build_settings("uploads"), LocalEmbedder()) as (store, knowledge):
        await LocalEmbedder().embed(["Hello"], urgent=True)
        durations_ms = {"The sample shop": (await time_operation(install_sample(store, knowledge)))[0]}
        for name, pair_count, data in (
            ("faq.txt", 120, faq_text.encode()),
            ("faq.md", 120, faq_text.encode()),
            ("faq.pdf", 120, build_pdf(faq_text.split("\n"))),
            ("faq.docx", 120, build_docx(faq_text.split("\n"))),
            ("faq.txt", 1200, generate_faq(1200, 1)[0].encode()),
        ):
            durations_ms[f"{name}, {pair_count:,} passages"] = (
                await time_operation(knowledge.add_document(name, data))
            )[0]
    return durations_ms


async def measure_searches(knowledge: KnowledgeBase, names: Sequence[str]) -> str:
    """Search in a conversation about the branches `names`, and return the timings as table cells."""

    async def search_and_quote(question: str, history: Sequence[Message]) -> None:
        await knowledge.extract_answer(question, history)

    await knowledge.warm_up("en")
    search_timings, quote_timings, history = [], [], list[Message]()
    for turn, (template, question) in enumerate(itertools.product(QUESTION_TEMPLATES, FAQ_TEMPLATES)):
        history += [Message("assistant", f"I can help with {names[turn % len(names)]}. What would you like to know?")]
        search_timings.append(
            await time_operation(knowledge.search_passages(template.format(question.lower()), history, rerank=False))
        )
        quote_timings.append(await time_operation(search_and_quote(template.format(question), history)))
        history += [Message("user", question)]
    wall, cpu = zip(*search_timings, strict=True)
    cells = statistics.median(wall), max(wall), statistics.median(cpu), statistics.median(t[0] for t in quote_timings)
    return " | ".join(f"{ms:.1f}" for ms in cells)


async def measure_retrieval(backend: StoreBackend, base_passage_count: int) -> None:
    """Print table rows for the sample shop, for `base_passage_count` passages and for ten times as many."""
    async with open_knowledge_base(backend.build_settings("sample"), LocalEmbedder()) as (store, knowledge):
        await install_sample(store, knowledge)
        print(f"| {backend.name} | The sample shop | | | {await measure_searches(knowledge, ['that'])} |")
    stored_count = 0
    for passage_count in (base_passage_count, 10 * base_passage_count):
        async with open_knowledge_base(backend.build_settings("large"), QueryOnlyEmbedder()) as (_, knowledge):
            while stored_count < passage_count:
                text, names = generate_faq(
                    pair_count := min(PAIRS_PER_FILE, passage_count - stored_count), stored_count
                )
                await knowledge.add_document(f"{stored_count}.txt", text.encode())
                stored_count += pair_count
            build_s = (await time_operation(knowledge.warm_up()))[0] / 1000
            memory_mb = psutil.Process().memory_info().rss / 2**20
            cells = await measure_searches(knowledge, names)
            print(f"| {backend.name} | {passage_count:,} | {build_s:.1f} | {memory_mb:,.0f} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--passages", type=int, default=12_000, help="passage count; ten times as many are also measured"
    )
    base_passage_count = max(parser.parse_args().passages, PAIRS_PER_BRANCH)
    with open_store_backends() as backends:
        columns = [asyncio.run(measure_uploads(backend)) for backend in backends]
        print(f"| Upload with embedding, s | {' | '.join(backend.name for backend in backends)} |")
        print(f"|---|{'---:|' * len(backends)}")
        for name in columns[0]:
            print(f"| {name} | {' | '.join(f'{ms[name] / 1000:.2f}' for ms in columns)} |")
        cells = (
            "Index build, s | Process memory, MB | Search, median, ms | Search, maximum, ms | Search CPU, median, ms"
            " | Local answer, median, ms"
        )
        print(f"\n| Store | Passages | {cells} |\n|---|---|{'---:|' * 6}", flush=True)
        for backend in backends:  # a new process for each backend isolates its memory usage
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                process.submit(_run_retrieval_benchmark, backend, base_passage_count).result()
    print("\nSearch is retrieval for a hosted LLM, including the query embedding. A local answer also selects a quote.")


def _run_retrieval_benchmark(backend: StoreBackend, base_passage_count: int) -> None:
    asyncio.run(measure_retrieval(backend, base_passage_count))


if __name__ == "__main__":
    main()
