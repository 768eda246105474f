"""The example that forwards messages to email and a team chat."""

import asyncio
import email
import email.policy
import json
import runpy
from pathlib import Path

import httpx
from standardwebhooks import Webhook

from crosstalk.store.models import Note, Session, get_utc_now
from crosstalk.store.webhooks import WebhookEvent
from crosstalk.webhooks.outbox import compute_message_key
from crosstalk.webhooks.payloads import build_payload
from tests.support.webhooks import SECRET

EXAMPLE = Path(__file__).parents[2] / "examples" / "message_relay.py"


async def test_relay_forwards_a_signed_message_once(store, receiver, monkeypatch):
    emails = []

    async def serve_smtp(reader, writer):
        writer.write(b"220 ready\r\n")
        while (command := await reader.readline()) and not command.lower().startswith(b"quit"):
            if command.lower().startswith(b"data"):
                writer.write(b"354 continue\r\n")
                content = await reader.readuntil(b"\r\n.\r\n")
                emails.append(email.message_from_bytes(content[:-3], policy=email.policy.default))
            writer.write(b"250 ok\r\n")
        writer.close()

    note = Note(id="n", kind="message", session="s", text="<!channel> 脚が折れています", contact="ann@example.com")
    await store.save_session(session := Session(id="s"))
    await store.save_note(note)
    event = WebhookEvent(key=compute_message_key(note), type="message.left", session=session, note_id=note.id)
    body, now = await build_payload(store, event, "https://desk.example.com"), get_utc_now()
    signature = Webhook(SECRET).sign("msg_1", now, body)
    headers = {"webhook-id": "msg_1", "webhook-timestamp": str(int(now.timestamp())), "webhook-signature": signature}

    async with await asyncio.start_server(serve_smtp, "127.0.0.1", 0) as smtp_server:
        variables = {"CROSSTALK_WEBHOOK_SECRET": SECRET, "CHAT_URL": receiver.url, "EMAIL_TO": "staff@example.com"}
        variables |= {"SMTP_HOST": "127.0.0.1", "SMTP_PORT": str(smtp_server.sockets[0].getsockname()[1])}
        for name, value in (variables | {"SMTP_PASSWORD": ""}).items():
            monkeypatch.setenv(name, value)
        transport = httpx.ASGITransport(runpy.run_path(str(EXAMPLE))["app"])
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost", headers=headers) as client:
            statuses = [(await client.post("/", content=content)).status_code for content in (body + b" ", body, body)]

    assert statuses == [401, 200, 200]
    [sent_email], [chat_request] = emails, receiver.requests
    assert sent_email.get_content().splitlines() == [
        note.text,
        "",
        "Contact: ann@example.com",
        "Session: https://desk.example.com/admin#/sessions/s",
    ]
    assert json.loads(chat_request.body)["text"].startswith("&lt;!channel&gt; 脚が折れています")
