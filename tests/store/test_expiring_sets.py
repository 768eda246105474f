"""The expiring sets and the typed classes over them, on both stores."""

from crosstalk.store.expiring_sets import AdminSignIns, CallDispositions, CreditCounter, OrderAttemptLog


async def test_members_are_distinct_and_expire(store):
    for member, ttl_s in (("a", 600), ("a", 600), ("$b", 600), ("old", 0)):
        await store.add_set_member("client", member, ttl_s)
    assert await store.get_set_members("client") == {"a", "$b"}
    assert await store.get_set_members("another") == set()


async def test_removal_affects_one_member_of_one_set(store):
    for key, member in (("first", "a"), ("first", "b"), ("second", "a")):
        await store.add_set_member(key, member, 600)
    for member in ("a", "absent"):
        await store.remove_set_member("first", member)
    assert (await store.get_set_members("first"), await store.get_set_members("second")) == ({"b"}, {"a"})


async def test_credit_counter_refuses_an_account_at_its_limit(store):
    counter = CreditCounter(store, 600)
    assert [await counter.try_consume(account, 2) for account in "aaab"] == [True, True, False, True]
    assert len(await store.get_set_members("credits:a")) == 2


async def test_order_attempts_are_recorded_by_kind_and_client(store):
    await OrderAttemptLog(store, "number", 600).record_attempt("client", "digest")
    assert await OrderAttemptLog(store, "number", 600).get_attempts("client") == {"digest"}
    assert await OrderAttemptLog(store, "name", 600).get_attempts("client") == set()
    assert await store.get_set_members("order number client") == {"digest"}


async def test_call_disposition_is_returned_for_its_call_only(store):
    dispositions = CallDispositions(store)
    await dispositions.save_disposition("CA1", "transfer", 600)
    assert [await dispositions.get_disposition(call_sid) for call_sid in ("CA1", "CA2")] == ["transfer", None]
    assert await store.get_set_members("phone:CA1") == {"transfer"}


async def test_revoking_a_sign_in_keeps_the_others(store):
    sign_ins = AdminSignIns(store)
    for signature in "ab":
        await sign_ins.add_sign_in(signature, 600)
    await sign_ins.revoke_sign_in("a")
    assert [await sign_ins.is_signed_in(signature) for signature in "abc"] == [False, True, False]
