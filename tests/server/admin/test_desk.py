"""Documents, the inbox, unanswered questions and the shop's settings."""

import asyncio

from crosstalk.store.models import Note


async def save_unanswered_notes(store, *questions):
    for i, text in enumerate(questions):
        await store.save_note(Note(id=f"n{i}", kind="unanswered", session="s", text=text))


async def test_a_document_is_uploaded_replaced_read_and_deleted(api):
    for text in (b"We open at nine.", b"We open at ten."):
        assert (await api.upload_file("/api/documents", "営業 #1?.txt", text)).status_code == 201
    assert [(each["name"], each["size"]) for each in (await api.get_json("/api/documents"))["items"]] == [
        ("営業 #1?.txt", 15)
    ]
    url = "/api/documents/営業 %231%3F.txt"
    assert (await api.get_json(url))["text"] == "We open at ten."
    assert (await api.delete(url)).status_code == 204
    assert (await api.get(url)).status_code == 404


async def test_an_unreadable_document_is_refused_by_name(api):
    refused = await api.upload_file("/api/documents", "photo.png", b"\x89PNG")
    assert refused.status_code == 400
    assert refused.json()["detail"].startswith("photo.png: ")


async def test_concurrent_answers_are_all_saved_and_close_duplicate_notes(either_api):
    api = either_api
    await save_unanswered_notes(api.store, "Is there parking?", "Do you hire vans?", "is there PARKING")
    answers = {"n0": "Parking is free.", "n1": "Vans cost $20."}
    await asyncio.gather(*(api.post(f"/api/notes/{n}/answer", json={"answer": text}) for n, text in answers.items()))
    assert (await api.get_json("/api/standing"))["unanswered"] == 0
    await api.post("/api/notes/n2/answer", json={"question": "Is there parking?", "answer": "Parking costs $2."})
    text = (await api.get_json("/api/documents/Your answers.txt"))["text"]
    assert text == "Q: Do you hire vans?\nA: Vans cost $20.\n\nQ: Is there parking?\nA: Parking costs $2."


async def test_a_message_is_marked_done_and_reopened(api):
    await api.store.save_note(Note(id="m", kind="message", session="s", text="Please ring me."))
    for done in (True, False):
        await api.patch("/api/notes/m", json={"done": done})
        assert (await api.get_json("/api/notes", kind="message", done=done))["total"] == 1
        assert (await api.get_json("/api/standing"))["messages"] == int(not done)


async def test_shop_patch_changes_only_the_given_fields(api):
    await api.patch("/api/shop", json={"name": " Sample Lamps ", "time_zone": "Asia/Tokyo"})
    await api.patch("/api/shop", json={"greeting": "Hello!"})
    for field, value in (("time_zone", "Mars/Base"), ("time_zone", "../../admin-token"), ("currency", "XYZ")):
        refused = await api.patch("/api/shop", json={"name": "Other", field: value})
        assert refused.json()["detail"].startswith(field.replace("_", " "))
    shop = await api.get_json("/api/shop")
    assert (shop["name"], shop["greeting"], shop["time_zone"]) == ("Sample Lamps", "Hello!", "Asia/Tokyo")
