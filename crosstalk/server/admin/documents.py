"""Admin routes that upload, read and delete documents, and answer a trial question."""

from typing import Any

from fastapi import Response, UploadFile
from pydantic import Field

from crosstalk.desk.trial import TrialAnswer
from crosstalk.server.admin.preconditions import IfMatch, check_precondition, compute_etag, retry_on_conflict
from crosstalk.server.admin.routing import RuntimeDependency, build_not_found_error, create_api_router
from crosstalk.server.admin.validation import RequestBody
from crosstalk.store.desk_models import Document
from crosstalk.store.interface import Store
from crosstalk.store.models import Page

routes = create_api_router()


class TrialQuestion(RequestBody):
    question: str = Field(min_length=1, max_length=1000)


async def get_document(store: Store, name: str) -> Document | None:
    """Return the metadata of the document `name`, or None."""
    return next((document for document in await store.list_documents() if document.name == name), None)


@routes.get("/documents")
async def list_documents(runtime: RuntimeDependency) -> Page[Document]:
    documents = await runtime.store.list_documents()
    return Page(items=documents, total=len(documents))


@routes.post("/documents", status_code=201)
async def add_document(
    runtime: RuntimeDependency, file: UploadFile, response: Response, if_match: IfMatch = None
) -> Document:
    """Add or replace a document. A request has one file, so that each file succeeds or fails independently."""
    document, body = await runtime.knowledge.build_document(file.filename or "", await file.read())

    async def replace_document() -> None:
        current = await get_document(runtime.store, document.name)
        check_precondition(if_match, current, document.name)
        await runtime.store.compare_and_set_document(document, body, current)

    await retry_on_conflict(replace_document)
    response.headers["ETag"] = compute_etag(document)
    return document


@routes.get("/documents/{name}")
async def read_document(runtime: RuntimeDependency, name: str, response: Response) -> dict[str, Any]:
    document = await get_document(runtime.store, name)  # Read first, so that the tag is never newer than the text.
    if not document or not (body := await runtime.store.get_document_body(name)):
        raise build_not_found_error("document")
    response.headers["ETag"] = compute_etag(document)
    return {"name": name, "text": body.text}


@routes.delete("/documents/{name}", status_code=204)
async def delete_document(runtime: RuntimeDependency, name: str, if_match: IfMatch = None) -> None:
    check_precondition(if_match, await get_document(runtime.store, name), name)
    if not await runtime.knowledge.remove_document(name):
        raise build_not_found_error("document")


@routes.post("/try")
async def try_question(runtime: RuntimeDependency, trial: TrialQuestion) -> TrialAnswer:
    return await runtime.answer_question(trial.question)
