import pytest

from tests.store.conftest import mongo_settings, mongod, settings, sqlite_settings  # noqa: F401
from tests.support.admin import open_admin_client


@pytest.fixture
async def api(sqlite_settings):  # noqa: F811
    async with open_admin_client(sqlite_settings) as client:
        yield client


@pytest.fixture
async def either_api(settings):  # noqa: F811
    """On each kind of store."""
    async with open_admin_client(settings) as client:
        yield client
