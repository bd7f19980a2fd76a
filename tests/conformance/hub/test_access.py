"""Tokens, refusals, proxies and certificates."""

import ssl
import subprocess

import pytest

from .checks import GGUF, NEEDED, assert_fails, assert_works
from .mock_hub import REPOSITORY


def test_the_token_reaches_the_hub_but_not_its_storage(run, hub, start_hub):
    storage = start_hub()
    hub.storage_url = storage.url
    assert_works(run(HF_TOKEN="hf_made_up"))
    assert {request.authorization for request in hub.requests} == {"Bearer hf_made_up"}
    assert [request.authorization for request in storage.requests] == [None]


def test_the_token_file_may_have_a_byte_order_mark_and_crlf(run, hub, cache):
    cache.mkdir(parents=True)
    (cache.parent / "token").write_bytes(b"\xef\xbb\xbfhf_made_up\r\n\r\n")
    assert_works(run())
    assert {request.authorization for request in hub.requests} == {"Bearer hf_made_up"}


def test_a_token_cannot_add_a_header(run, hub):
    assert_fails(run(HF_TOKEN="hf_made_up\r\nX-Other: 1"), "HF_TOKEN")
    assert hub.requests == []


@pytest.mark.parametrize(
    ("refusal", "phrases"),
    [
        ((401, "GatedRepo"), ["gated", "accept its terms", "set HF_TOKEN"]),
        ((403, ""), ["403", "HF_TOKEN"]),
        ((404, "EntryNotFound"), ["404", ".json"]),
        ((503, ""), ["503", "try again later"]),
    ],
)
def test_refusals_are_explained(run, hub, refusal, phrases):
    hub.refusal = refusal
    assert_fails(run(), REPOSITORY, *phrases)


def test_an_unknown_name_is_explained(run):
    assert_fails(run("owner/other"), "owner/other", "check the name")


def test_no_network_is_explained(run, hub):
    hub.close()
    assert_fails(run(), REPOSITORY, hub.url, "check the network")


def test_nothing_from_the_server_leaves_the_cache(run, hub, tmp_path):
    hub.listed_checksum = "../../../../escaped"
    assert_fails(run(), "no checksum")
    hub.listed_checksum, hub.files = None, {"../../../../../escaped-Q8_0.gguf": GGUF}
    assert_fails(run(), "not safe")
    hub.commit = "../../../escaped"
    assert_fails(run(), "HF_ENDPOINT")
    assert list(tmp_path.rglob("escaped*")) == []


def test_the_proxy_is_used_unless_excepted(run, hub, start_hub, tmp_path):
    proxy = start_hub()
    assert_works(run(http_proxy=proxy.url))
    assert (len(proxy.downloads()), hub.requests) == (len(NEEDED), [])
    assert_works(run(http_proxy=proxy.url, no_proxy="127.0.0.1", HF_HOME=tmp_path / "other"))
    assert len(hub.downloads()) == len(proxy.downloads()) == len(NEEDED)


@pytest.mark.parametrize(
    "variable", ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR"]
)
def test_a_private_certificate_is_trusted_only_when_named(run, start_hub, tmp_path, variable):
    certificate, key = tmp_path / "certificates" / "hub.pem", tmp_path / "hub.key"
    certificate.parent.mkdir()
    request = "openssl req -x509 -nodes -newkey ed25519 -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    subprocess.run(["openssl", "rehash", certificate.parent], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    url = start_hub(tls).url
    assert_fails(run(HF_ENDPOINT=url), "cannot trust", "SSL_CERT_FILE")
    trusted = certificate.parent if variable == "SSL_CERT_DIR" else certificate
    assert_works(run(HF_ENDPOINT=url, **{variable: trusted}))
