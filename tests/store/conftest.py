import pytest

from crosstalk.config import Settings
from crosstalk.config.sections import StoreSettings
from crosstalk.store.factory import open_store
from tests.support.mongo import MONGO_SKIP_REASON, Mongod


@pytest.fixture(scope="session")
def mongod(tmp_path_factory):
    if MONGO_SKIP_REASON:
        pytest.skip(MONGO_SKIP_REASON)
    with Mongod(tmp_path_factory.mktemp("mongod")) as server:
        yield server


@pytest.fixture
def mongo_settings(mongod, tmp_path):
    from pymongo import MongoClient

    # The collections are emptied, because recreating them would take most of the suite's time.
    with MongoClient(mongod.get_url()) as client:
        for name in client.crosstalk.list_collection_names():
            client.crosstalk[name].delete_many({})
    return Settings(data=tmp_path / "unused", store=StoreSettings(url=mongod.get_url()))


@pytest.fixture
def mongo_database(mongo_settings):
    """A direct connection to the database of `mongo_settings`."""
    from pymongo import MongoClient

    with MongoClient(mongo_settings.store.url) as client:
        yield client.get_default_database()


@pytest.fixture
def sqlite_settings(tmp_path):
    return Settings(data=tmp_path / "data")


@pytest.fixture(params=["sqlite", "mongo"])
def settings(request):
    return request.getfixturevalue(f"{request.param}_settings")


@pytest.fixture
async def store(settings):
    async with open_store(settings) as store:
        yield store
