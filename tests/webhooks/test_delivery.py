"""Retries, several workers, deletion, expiry and the settings."""

from datetime import timedelta

import pytest

from crosstalk.config import Secrets, Settings, load_settings
from crosstalk.config.webhooks import WebhookSettings
from crosstalk.errors import BadInputError
from crosstalk.store.factory import apply_retention
from crosstalk.store.models import Session, get_utc_now
from crosstalk.store.webhooks import DELIVERY_TTL, WebhookDelivery, WebhookEvent
from crosstalk.webhooks import dispatcher
from crosstalk.webhooks.outbox import Outbox
from tests.support.waiting import wait_until
from tests.support.webhooks import start_receiver


async def queue_delivery(store, url, session_id, age=timedelta()):
    await store.save_session(session := Session(id=session_id))
    receiver_key, queued_at = WebhookSettings(url=url).key, get_utc_now() - age
    event = WebhookEvent(key=session_id, type="session.ended", session=session)
    delivery = WebhookDelivery(
        id=f"msg_{session_id}_{receiver_key}", receiver=receiver_key, event=event, queued_at=queued_at, due=queued_at
    )
    await store.add_deliveries([delivery])
    return delivery


async def wait_for_status(store, status, count=1):
    async def list_deliveries():
        page = await store.list_deliveries([status])
        return page.total == count and page.items

    return await wait_until(list_deliveries)


async def test_retries_have_the_same_id_and_body(open_worker, receiver, store):
    receiver.status = 503
    await open_worker(receiver.url)
    delivery = await queue_delivery(store, receiver.url, "a")
    await wait_until(lambda: len(receiver.requests) >= 2)
    assert (await wait_for_status(store, "retrying"))[0].error == "HTTP 503 Service Unavailable"
    receiver.status = 200
    await wait_for_status(store, "delivered")
    assert {(request.id, request.body) for request in receiver.requests} == {(delivery.id, receiver.requests[0].body)}

    await store.add_deliveries([delivery])
    assert (await store.get_delivery(delivery.id)).status == "delivered"


async def test_workers_send_each_delivery_once_while_another_receiver_hangs(open_worker, receiver, store, monkeypatch):
    monkeypatch.setattr(dispatcher, "REQUEST_TIMEOUT_S", 600)
    monkeypatch.setattr(dispatcher, "LEASE_DURATION", timedelta(hours=1))
    with start_receiver(status=None) as hanging_receiver:
        for index in range(30):
            for url in (hanging_receiver.url, receiver.url):
                await queue_delivery(store, url, f"s{index}")
        for _ in range(3):
            await open_worker(hanging_receiver.url, receiver.url)
        await wait_for_status(store, "delivered", 30)
        assert len(receiver.requests) == len({request.id for request in receiver.requests}) == 30


async def test_delivery_fails_after_the_retry_period_and_can_be_resent_to_a_corrected_url(open_worker, receiver, store):
    with start_receiver() as closed_receiver:
        pass
    await queue_delivery(store, closed_receiver.url, "a", age=dispatcher.RETRY_PERIOD)
    await open_worker(closed_receiver.url, receiver.url)
    [failed] = await wait_for_status(store, "failed")
    assert (failed.error, failed.due) == ("The connection failed", None)

    with pytest.raises(BadInputError, match=r"session\.ended"):
        await Outbox(store, []).resend_delivery(failed)
    await Outbox(store, [WebhookSettings(url=receiver.url)]).resend_delivery(failed)
    assert [data["id"] for data in await receiver.wait_for_events("session.ended")] == ["a"]
    assert await store.get_delivery(failed.id) is None


async def test_deliveries_are_deleted_with_their_session_and_by_age(store):
    url = "http://127.0.0.1/unused"
    deleted, kept = await queue_delivery(store, url, "deleted"), await queue_delivery(store, url, "kept")
    await queue_delivery(store, url, "old", age=DELIVERY_TTL)
    await store.delete_session("deleted")
    await store.add_deliveries([deleted])
    await apply_retention(store, None)
    assert (await store.list_deliveries(["queued"])).items == [kept]


@pytest.mark.parametrize(
    ("attempt_count", "retry_after", "low_s", "high_s"),
    [(1, "", 1.6, 2.4), (5, "soon", 25, 39), (1, "120", 120, 120), (1, "9" * 5000, 3600, 3600), (9999, "", 3600, 3600)],
    ids=["first", "fifth", "retry-after", "huge retry-after", "limit"],
)
def test_backoff_doubles_up_to_an_hour_and_follows_retry_after(attempt_count, retry_after, low_s, high_s):
    assert low_s <= dispatcher.compute_retry_delay(attempt_count, retry_after).total_seconds() <= high_s


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[webhooks]\nurl = "https://a.example"', "two brackets"),
        ('[[webhooks]]\nevents = ["session.ended"]', "url"),
        ('[[webhooks]]\nurl = "ftp://a.example"', "http"),
        ('[[webhooks]]\nurl = "https://a.example"\nevents = ["session.end"]', "message.left"),
        ('[[webhooks]]\nurl = "https://a.example"\n' * 2, "same url"),
    ],
)
def test_invalid_settings_name_the_cause(tmp_path, text, cause):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(BadInputError, match=cause):
        load_settings(tmp_path / "config.toml")


@pytest.mark.parametrize("secret", [None, "whsec_", "whsec_a", "秘密"])
def test_webhooks_need_a_usable_secret(secret):
    settings = Settings(webhooks=[{"url": "https://a.example"}], secrets=Secrets(crosstalk_webhook_secret=secret))
    with pytest.raises(BadInputError, match="CROSSTALK_WEBHOOK_SECRET"):
        dispatcher.create_signer(settings)
