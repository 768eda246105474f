import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
import truststore
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from websockets.asyncio.server import serve

from crosstalk.errors import ProviderError
from crosstalk.providers.registry import open_stt
from crosstalk.providers.websocket import get_ssl_context
from tests.support.providers import create_settings

PEM = serialization.Encoding.PEM


@pytest.fixture
def certificate_path(tmp_path):
    """A file with a self-signed certificate for loopback, and its key."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    key_pem = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (path := tmp_path / "server.pem").write_bytes(certificate.public_bytes(PEM) + key_pem)
    yield path
    get_ssl_context.cache_clear()


@pytest.mark.parametrize("section", [{}, {"provider": "openai", "streaming": True}])
async def test_untrusted_certificate_is_named_and_can_be_trusted(certificate_path, section, monkeypatch):
    async def open_stream():
        get_ssl_context.cache_clear()
        async with open_stt(create_settings(stt=section | {"base_url": url})) as stt, stt.listen("en"):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate_path)
    async with serve(lambda connection: connection.wait_closed(), "127.0.0.1", 0, ssl=context) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with pytest.raises(ProviderError, match=r"TLS certificate .* SSL_CERT_FILE"):
            await open_stream()
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate_path))
        await open_stream()


def test_system_trust_store_is_used_on_macos(monkeypatch):
    """The python.org build for macOS has no root certificates of its own."""
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    assert isinstance(get_ssl_context.__wrapped__(), truststore.SSLContext)
