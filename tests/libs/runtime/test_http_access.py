"""Whom the HTTP listener lets in. tests/system/test_http.py has `Origin` and `Host`."""

import gzip
import hmac
import socket

import pytest

from tenon_runtime.http import is_token
from tests.support.objects import manifest

APPLY = "/v1/clusters/default/apply"
FIREFOX = {"User-Agent": "Mozilla/5.0 (X11; Linux x86_64; rv:60.0) Gecko/20100101 Firefox/60.0"}
POWERSHELL = {"User-Agent": "Mozilla/5.0 (Windows NT 10.0; en-US) PowerShell/7.4.0"}
NODE = {"User-Agent": "node", "Sec-Fetch-Mode": "cors"}


@pytest.mark.parametrize(
    ("sender", "content_type", "status"),
    [
        (FIREFOX, "text/plain", 415),
        (FIREFOX, "Text/Plain ; application/json", 415),
        (FIREFOX, "application/x-www-form-urlencoded", 415),
        (FIREFOX, "multipart/form-data; boundary=x", 415),
        (FIREFOX, "", 415),
        ({"Sec-Fetch-Site": "none"}, "text/plain", 415),
        (FIREFOX, "application/json", 200),
        (FIREFOX | {"Host": "localhost:1", "Origin": "http://localhost:1"}, "text/plain", 200),
        (FIREFOX | {"Origin": "https://example.com"}, "application/json", 403),
        (FIREFOX | {"Host": "rebound.example.com"}, "application/json", 403),
        ({}, "application/x-www-form-urlencoded", 200),
        (POWERSHELL, "application/x-www-form-urlencoded", 200),
        (NODE, "text/plain;charset=UTF-8", 200),
    ],
)
def test_only_a_browser_is_held_to_a_type_that_no_form_can_send(
    tenon, sender, content_type, status
):
    headers = sender | {"Content-Type": content_type}
    assert tenon.request("POST", APPLY, manifest("Namespace", "guarded"), headers)[0] == status


def test_no_other_site_is_given_leave_to_send_more(tenon):
    asking = {"Origin": "https://example.com", "Access-Control-Request-Method": "DELETE"}
    with tenon.open("OPTIONS", APPLY, None, asking) as answer:
        assert answer.status == 403
        assert not [name for name in answer.headers if name.lower().startswith("access-control")]


@pytest.mark.parametrize("offered", ["", "s", "s3cre", "s3cret!", "S3cret", "\udcff", "x" * 9000])
def test_a_token_is_compared_in_constant_time_whatever_its_length(monkeypatch, offered):
    lengths, compare = [], hmac.compare_digest
    monkeypatch.setattr(
        hmac, "compare_digest", lambda a, b: lengths.append((len(a), len(b))) or compare(a, b)
    )
    assert (is_token(offered, "s3cret"), is_token("s3cret", "s3cret")) == (False, True)
    assert lengths == [(32, 32)] * 2


def test_a_malformed_request_is_not_copied_to_the_log(tenon):
    with socket.create_connection(("127.0.0.1", tenon.port)) as client:
        client.sendall(b"GET / HTTP/1.1\r\nAuthorization : Bearer n0t-f0r-l0gs\x00\r\n\r\n")
        assert b" 400 " in client.makefile("rb").read()
    assert "n0t-f0r-l0gs" not in tenon.log


def test_a_compressed_body_is_held_to_the_limit_once_it_is_inflated(tenon):
    packed = {"Content-Encoding": "gzip"}
    status, answer = tenon.request("POST", APPLY, gzip.compress(b" " * 2**26, 1), packed)
    assert (status, "32 MiB" in answer["error"]) == (413, True)
    assert tenon.request("POST", APPLY, b"not gzip", packed)[0] == 400
