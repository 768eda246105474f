"""A signed-in client of the real application, in this process and with no speech engines.

async with admin_api(settings) as api:
    await api.store.save_orders([...])
    page = await api.read("/api/orders", search="oak")
"""

from contextlib import asynccontextmanager

import httpx

from crosstalk.runtime import open_runtime
from crosstalk.server.admin import load_admin_token
from crosstalk.server.app import create_app


class AdminClient(httpx.AsyncClient):
    def __init__(self, app, **options):
        super().__init__(transport=httpx.ASGITransport(app), base_url="http://localhost", **options)
        self.app, self.store = app, app.state.runtime.store

    async def get_json(self, path, **query):
        return (await self.get(path, params=query)).raise_for_status().json()

    async def upload_file(self, path, name, content, **form):
        return await self.post(path, files={"file": (name, content)}, data=form)


@asynccontextmanager
async def open_admin_client(settings):
    app = create_app(settings)
    headers = {"Authorization": f"Bearer {load_admin_token(settings)}"}
    async with open_runtime(settings, speech=False) as app.state.runtime, AdminClient(app, headers=headers) as client:
        yield client
