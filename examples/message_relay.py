"""Forward each customer's message to email, a team chat, or both. See docs/webhooks.md.

Run it with: uvicorn message_relay:app --port 9100
"""

import html
import os
import smtplib
import ssl
from email.message import EmailMessage
from typing import Any

import httpx
from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from standardwebhooks import Webhook, WebhookVerificationError

app = FastAPI()
verifier = Webhook(os.environ["CROSSTALK_WEBHOOK_SECRET"])
forwarded: set[tuple[str, str]] = set()  # (webhook-id, destination), so that a retry sends no second copy


@app.post("/")
async def forward_message(request: Request) -> None:
    """An exception becomes status 500, so Crosstalk retries."""
    try:
        event = verifier.verify(await request.body(), dict(request.headers))
    except WebhookVerificationError:
        raise HTTPException(401) from None
    if event["type"] != "message.left":
        return
    text = format_message(event["data"])
    for destination, send_text in (("EMAIL_TO", send_email), ("CHAT_URL", post_to_chat)):
        key = request.headers["webhook-id"], destination
        if os.environ.get(destination) and key not in forwarded:
            await run_in_threadpool(send_text, text)
            forwarded.add(key)


def format_message(data: dict[str, Any]) -> str:
    message = data["message"]
    return f"{message['text']}\n\nContact: {message['contact'] or 'none given'}\nSession: {data['url'] or data['id']}"


def send_email(text: str) -> None:
    email = EmailMessage()
    email["Subject"], email["To"] = "A customer left a message", os.environ["EMAIL_TO"]
    email["From"] = os.environ.get("SMTP_USER") or os.environ["EMAIL_TO"]
    email.set_content(text)
    with smtplib.SMTP(os.environ["SMTP_HOST"], int(os.environ.get("SMTP_PORT", "587")), timeout=10) as server:
        if password := os.environ.get("SMTP_PASSWORD"):
            server.starttls(context=ssl.create_default_context())
            server.login(os.environ["SMTP_USER"], password)
        server.send_message(email)


def post_to_chat(text: str) -> None:
    # Escaped, so that a customer cannot write <!channel> or a disguised link.
    httpx.post(os.environ["CHAT_URL"], json={"text": html.escape(text, quote=False)}).raise_for_status()
