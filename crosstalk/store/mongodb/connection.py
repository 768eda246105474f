"""The MongoDB client, with durable writes, timeouts, and translation of driver errors to `StoreError`."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from typing import Any

from pymongo import AsyncMongoClient, IndexModel, ReturnDocument, WriteConcern, timeout
from pymongo.asynchronous.collection import AsyncCollection
from pymongo.asynchronous.database import AsyncDatabase
from pymongo.errors import (
    ConnectionFailure,
    DuplicateKeyError,
    ProtocolError,
    PyMongoError,
    ServerSelectionTimeoutError,
)

from crosstalk.errors import StoreError
from crosstalk.store.interface import check_format
from crosstalk.store.models import FORMAT_VERSION
from crosstalk.store.timeouts import STORE_TIMEOUT_S

Row = dict[str, Any]
Collection = AsyncCollection[Row]

BULK_TIMEOUT_S = 120
"""The timeout of bulk operations that no customer waits for, once the server has responded."""

_ERROR_CAUSES = {
    13: "this user may not read and write the database",
    18: "the user name or password was refused",
    100: "too few members of the replica set are up",
    462: "it is over its rate limit",
    14031: "its disk is full",
}


class MongoConnection:
    """A client for the database at `url`. Its methods raise `StoreError`."""

    def __init__(self, url: str) -> None:
        # Error messages name only the host. The URL and the driver's messages may contain the password.
        self._host = re.split("[/?]", url.partition("://")[2].rpartition("@")[2])[0]
        try:
            self._client: AsyncMongoClient[Row] = AsyncMongoClient(
                url,
                w="majority",
                journal=True,
                readPreference="primary",
                timeoutMS=int(STORE_TIMEOUT_S * 1000),
                appname="crosstalk",
            )
            self.db = self._client.get_default_database("crosstalk")
        except PyMongoError, ValueError, OSError:
            raise StoreError(
                "store.url is not a usable MongoDB URL; in a password, write @ : / as %40 %3A %2F"
            ) from None

    async def open(self, indexes: Mapping[str, list[IndexModel]]) -> None:
        """Choose the write concern, check the format version, and create any missing `indexes`.

        Indexes are not part of the format, because the server maintains them even for a release that does not use them.
        """
        format_row = await self.execute(self.db.singles.find_one({"_id": "format"})) or {}
        servers = self._client.topology_description.server_descriptions().values()
        if all(server.server_type_name == "Standalone" for server in servers):
            # With w="majority", a standalone server starts the journal flush, but acknowledges before it has ended.
            self.db = self.db.with_options(write_concern=WriteConcern(w=1, j=True))
        check_format(format_row.get("value", 0), f"MongoDB at {self._host}")
        names = [f"{collection}.{index.document['name']}" for collection in indexes for index in indexes[collection]]
        if set(names) <= set(format_row.get("indexes", ())):
            return
        with timeout(BULK_TIMEOUT_S):
            await asyncio.gather(
                *(self.execute(self.db[name].create_indexes(models)) for name, models in indexes.items())
            )
        update = {"$setOnInsert": {"value": FORMAT_VERSION}, "$addToSet": {"indexes": {"$each": names}}}
        await self.execute(self.db.singles.update_one({"_id": "format"}, update, upsert=True))

    async def close(self) -> None:
        with suppress(PyMongoError):
            await self._client.close()

    async def get_local_host(self) -> str:
        """Return the local IP address from which the server is reached."""

        def find_route(host: str, port: int | None) -> str:
            if port is None:  # a Unix socket
                return "127.0.0.1"
            family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM))  # IPv4, if there is one
            with socket.socket(family, socket.SOCK_DGRAM) as probe:
                probe.connect(address)  # selects the route, and sends nothing
                return str(probe.getsockname()[0])

        await self.execute(self.db.command("ping"))
        try:
            return await asyncio.to_thread(find_route, *(await self._client.primary or min(self._client.nodes)))
        except OSError as error:
            raise StoreError(f"cannot find the route to MongoDB at {self._host}: {error.strerror}") from None

    async def execute[T](self, operation: Awaitable[T]) -> T:
        """Await the driver's `operation`, and return its result."""
        try:
            return await operation
        except PyMongoError as error:
            raise StoreError(f"cannot use MongoDB at {self._host}: {_describe_error(error)}") from None

    async def aggregate(self, collection: Collection, *stages: Row) -> list[Row]:
        """Run the aggregation pipeline `stages` on `collection`, and return all its rows."""
        return await self.execute((await self.execute(collection.aggregate(list(stages)))).to_list())

    async def compare_and_set(self, collection: Collection, key: str, old_body: str | None, fields: Row) -> bool:
        """Set `fields` if the row's `body` is `old_body` (None: if there is no row). Return whether it was written."""

        async def write_if_unchanged() -> bool:
            if old_body is not None:
                return (await collection.update_one({"_id": key, "body": old_body}, {"$set": fields})).matched_count > 0
            try:
                await collection.insert_one({"_id": key} | fields)
            except DuplicateKeyError:
                return False
            return True

        return await self.execute(write_if_unchanged())

    async def increment_counter(self, counter: str) -> int:
        """Increment the stored `counter` atomically, and return its new value."""
        row = await self.execute(
            self.db.singles.find_one_and_update(
                {"_id": counter}, {"$inc": {"value": 1}}, upsert=True, return_document=ReturnDocument.AFTER
            )
        )
        assert row
        return int(row["value"])


class MongoStorePart:
    """The base of the classes that `MongoStore` combines, which share one connection."""

    def __init__(self, mongo: MongoConnection) -> None:
        self._mongo = mongo

    @property
    def _db(self) -> AsyncDatabase[Row]:
        return self._mongo.db


def _describe_error(error: PyMongoError) -> str:
    if isinstance(error, ServerSelectionTimeoutError):
        return "it is not answering, or has no primary"
    if error.timeout:
        return "it did not answer in time"
    if isinstance(error, ConnectionFailure):
        return "the connection was lost"
    if isinstance(error, ProtocolError):
        return "its answer could not be understood"
    code = getattr(error, "code", None)
    return _ERROR_CAUSES.get(code or 0, f"it failed with {type(error).__name__} {code or ''}".strip())
