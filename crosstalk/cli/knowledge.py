"""`crosstalk knowledge`."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from crosstalk.cli.common import (
    AsJson,
    ConfigFile,
    DataDirectory,
    print_json,
    run_store_command,
    run_with_store,
    stderr_console,
    stdout_console,
)
from crosstalk.errors import BadInputError

if TYPE_CHECKING:
    from crosstalk.dialog.model import Message
    from crosstalk.store.desk_models import Document
    from crosstalk.store.interface import Store

knowledge = typer.Typer(help="The documents that answers come from.", no_args_is_help=True)


@knowledge.command("add")
def add_documents(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Text, Markdown, PDF, Word, RTF, HTML or CSV.")
    ],
    as_json: AsJson = False,
    config: ConfigFile = None,
    data: DataDirectory = None,
) -> None:
    """Add documents. One with the name of an earlier one replaces it."""
    from crosstalk.config import load_settings
    from crosstalk.factories import open_knowledge
    from crosstalk.store.factory import open_store

    settings = load_settings(config, data)
    files_by_name: dict[str, Path] = {}
    for file in files:
        if (other := files_by_name.setdefault(file.name, file)).resolve() != file.resolve():
            raise BadInputError(f"{other} and {file} have the same name, so one would replace the other; rename one")

    async def add_files() -> None:
        error_messages = []
        async with open_store(settings) as store, open_knowledge(settings, store) as knowledge_base:
            for file in files_by_name.values():
                try:
                    with stderr_console.status(f"Reading {file.name}"):
                        document = await knowledge_base.add_document(
                            file.name, _read_file(file, knowledge_base.max_file_bytes)
                        )
                except BadInputError as error:
                    error_messages.append(str(error))
                else:
                    _print_document(document, as_json, f"Added {document.name}")
        if error_messages:
            raise BadInputError("; ".join(error_messages))

    asyncio.run(add_files())


@knowledge.command("list")
def list_documents(as_json: AsJson = False, config: ConfigFile = None, data: DataDirectory = None) -> None:
    """List the documents."""

    async def print_documents(store: Store) -> None:
        documents = await store.list_documents()
        for document in documents:
            modified_time = f"{document.modified.astimezone():%Y-%m-%d %H:%M}"
            _print_document(
                document, as_json, f"{modified_time}  {document.kind:8}  {document.size:>10,} B  {document.name}"
            )
        if not documents:
            stderr_console.print("No documents. Add some with `crosstalk knowledge add FILE...`.")

    run_store_command(config, data, print_documents, create=False)


@knowledge.command("remove")
def remove_document(
    name: Annotated[str, typer.Argument(metavar="NAME", help="As `crosstalk knowledge list` shows it.")],
    config: ConfigFile = None,
    data: DataDirectory = None,
) -> None:
    """Remove a document."""
    from crosstalk.config import load_settings
    from crosstalk.desk.knowledge.extraction import sanitize_document_name
    from crosstalk.nlu.embedding_cache import EmbeddingCache

    settings = load_settings(config, data)

    async def delete_document(store: Store) -> None:
        if not await store.delete_document(sanitize_document_name(name)):
            raise BadInputError(f"no document is named {name}")
        EmbeddingCache(settings.data).clear_files()
        stdout_console.print(f"Removed {sanitize_document_name(name)}")

    run_with_store(settings, delete_document, create=False)


@knowledge.command("test")
def answer_questions(
    questions: Annotated[
        Path, typer.Argument(metavar="QUESTIONS.jsonl", help='A {"question": ...} a line, with any "history".')
    ],
    as_json: AsJson = False,
    config: ConfigFile = None,
    data: DataDirectory = None,
) -> None:
    """Answer questions as chat would. Nothing is stored."""
    from crosstalk.config import load_settings
    from crosstalk.runtime import open_runtime
    from crosstalk.store.factory import open_store

    settings, parsed_questions = load_settings(config, data), _read_questions(questions)

    async def print_answers() -> None:
        async with open_store(settings, create=False):  # refuses a mistyped --data, which the runtime would create
            pass
        async with open_runtime(settings, speech=False) as runtime:
            for question, history in parsed_questions:
                trial = await runtime.answer_question(question, history)
                if as_json:
                    passages = [passage.model_dump() for passage in trial.passages]
                    print_json({"question": question, "reply": trial.reply, "found": trial.found, "passages": passages})
                else:
                    citations = "".join(f" [{name}]" for name in {source.source for source in trial.sources})
                    stdout_console.print(f"Q: {question}\nA: {trial.reply}{citations}\n", soft_wrap=True)

    asyncio.run(print_answers())


def _read_file(file: Path, max_bytes: int = -1) -> bytes:
    """Return the content of `file`, or its first `max_bytes` + 1 bytes, which suffice to refuse it as too large."""
    try:
        with file.open("rb") as stream:
            return stream.read(max_bytes + 1 or None)
    except OSError as error:
        raise BadInputError(f"{file}: {error.strerror}") from None


def _read_questions(file: Path) -> list[tuple[str, list[Message]]]:
    from pydantic import BaseModel, Field, ValidationError

    from crosstalk.dialog.model import Message
    from crosstalk.text.encoding import decode_text

    class HistoryEntry(BaseModel):
        role: Literal["user", "assistant"]
        content: str

    class Question(BaseModel):
        question: str = Field(pattern=r"\S")
        history: list[HistoryEntry] | None = None

    questions = []
    for line_number, line in enumerate((decode_text(_read_file(file)) or "").split("\n"), 1):
        try:
            if line.strip():
                parsed = Question.model_validate_json(line)
                questions.append(
                    (parsed.question, [Message(entry.role, entry.content) for entry in parsed.history or ()])
                )
        except ValidationError as error:
            first_error = error.errors()[0]
            cause = ": ".join(filter(None, [".".join(map(str, first_error["loc"])), first_error["msg"]]))
            raise BadInputError(f"{file}, line {line_number}: {cause}") from None
    if not questions:
        raise BadInputError(f"{file}: it holds no questions")
    return questions


def _print_document(document: Document, as_json: bool, line: str) -> None:
    if as_json:
        print_json(document.model_dump(mode="json"))
    else:
        stdout_console.print(line, soft_wrap=True)


def register_commands(app: typer.Typer) -> None:
    """Add this module's commands to `app`."""
    app.add_typer(knowledge, name="knowledge")
