"""Who gets in, with a token and without one."""

import re
import time

import httpx
import psutil
import pytest
from pydantic import SecretStr
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.s3 import SECRET
from tests.server.guarded import BEARER, JOB, PREFIX, TOKEN
from tests.service.harness import refusal
from xpool.server.sessions import Token

FOREIGN = ["http://elsewhere.test", "http://127.0.0.1:1", "null"]


def sign_in(client, **headers):
    response = client.post("/login", json={"token": TOKEN}, headers=headers)
    assert response.status_code == 204
    return response.headers["set-cookie"]


def opens_socket(url, headers):
    address = f"{url.replace('http', 'ws', 1)}/dashboard/status/ws"
    page = httpx.get(f"{url}/dashboard/status", headers=BEARER, trust_env=False).text
    session = ["bokeh", re.search(r'"token":"([^"]+)"', page)[1]]
    try:
        with connect(address, additional_headers=headers, subprotocols=session, proxy=None) as one:
            return "ACK" in one.recv(60)
    except InvalidStatus:
        return False


def test_every_route_but_the_open_ones_needs_the_token(guarded, stranger):
    paths = guarded.http.get("/openapi.json").json()["paths"]
    routes = {(method, path) for path in paths for method in paths[path]}
    unlisted = ["/docs", "/openapi.json", "/dashboard/status", "/metrics", "/absent", "/static"]
    routes |= {("get", path) for path in unlisted} | {("post", "/health"), ("post", "/static/x")}
    opened = set()
    for method, path in routes:
        response = stranger.request(method, re.sub("{.*?}", "x", path))
        if response.status_code == 401:
            assert "Authorization: Bearer" in refusal(response, 401)
            assert response.headers["www-authenticate"].startswith("Bearer")
        else:
            opened.add((method, path))
    assert opened == {("get", "/health"), ("get", "/ready"), ("post", "/login")}
    assert {path for path in paths for one in paths[path].values() if "security" not in one} == {
        path for _, path in opened
    }


def test_the_page_is_open_and_leads_nowhere_else(stranger):
    html = {"Accept": "text/html"}
    assert "<html" in stranger.get("/", headers=html).raise_for_status().text
    refusal(stranger.get("/?f=json", headers=html), 401)
    refusal(stranger.get("/jobs", headers=html), 401)
    refusal(stranger.get("/static/%2e%2e/jobs"), 404)


@pytest.mark.parametrize(
    "header",
    ["Bearer", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", b"Bearer \xe9", TOKEN],
)
def test_a_wrong_token(stranger, header):
    refusal(stranger.get("/jobs", headers={"Authorization": header}), 401)


def test_the_right_token_from_anywhere(stranger):
    headers = {"Authorization": f"bearer  {TOKEN}", "Origin": FOREIGN[0]}
    assert stranger.post("/plans", json={"inputs": JOB}, headers=headers).status_code == 200


def test_signing_in_and_out(stranger):
    assert "wrong" in refusal(stranger.post("/login", json={"token": "é"}), 401)
    assert not stranger.cookies
    cookie = sign_in(stranger)
    assert {"HttpOnly", "SameSite=lax", f"Path={PREFIX}"} <= set(cookie.split("; "))
    assert TOKEN not in cookie
    assert "Secure" not in cookie
    assert f"url: '{PREFIX}/openapi.json'" in stranger.get("/docs").raise_for_status().text
    assert stranger.get("/openapi.json").json()["servers"] == [{"url": PREFIX}]
    assert stranger.post("/logout").status_code == 204
    refusal(stranger.get("/jobs"), 401)
    assert "Secure" in sign_in(stranger, **{"X-Forwarded-Proto": "https"})


def test_a_cookie_is_good_only_as_issued_and_until_it_expires(stranger):
    name, value = sign_in(stranger).split(";")[0].split("=")
    stranger.cookies.clear()
    now, ours = int(time.time()), Token(SecretStr(TOKEN))
    cookies = {
        ours.session(now + 600): 200,
        ours.session(now - 1): 401,
        Token(SecretStr("another")).session(now + 600): 401,
        f"9{value}": 401,
        TOKEN: 401,
    }
    for cookie, status in cookies.items():
        assert stranger.get("/jobs", headers={"Cookie": f"{name}={cookie}"}).status_code == status
    refusal(stranger.get("/jobs", headers={"Authorization": f"Bearer {value}"}), 401)


def test_a_cookie_serves_only_the_services_own_page(guarded, stranger):
    own = guarded.url.removesuffix(PREFIX)
    cookie = {"Cookie": sign_in(stranger).split(";")[0]}
    assert stranger.post("/plans", json={"inputs": JOB}, headers={"Origin": own}).is_success
    assert opens_socket(guarded.url, cookie | {"Origin": own})
    assert not opens_socket(guarded.url, {"Origin": own})
    for origin in ({"Origin": one} for one in FOREIGN):
        refusal(stranger.post("/uploads", content=b"x", headers=origin), 403)
        refusal(stranger.post("/login", json={"token": TOKEN}, headers=origin), 403)
        assert not opens_socket(guarded.url, cookie | origin)


@pytest.mark.parametrize("host", ["elsewhere.test", "localhost.test", "127.0.0.1.test:80", "[", ""])
def test_without_a_token_a_foreign_host_is_refused(service, host):
    headers = {"Host": host, "X-Forwarded-Host": "localhost"}
    for path in ("/jobs", "/", "/docs", "/dashboard/status"):
        assert "XPOOL_TOKEN" in refusal(service.http.get(path, headers=headers), 403)


@pytest.mark.parametrize("host", ["localhost:9000", "LOCALHOST", "[::1]:8000", "127.0.0.2"])
def test_without_a_token_any_local_name_will_do(service, host):
    assert service.http.get("/jobs", headers={"Host": host, "Origin": f"http://{host}"}).is_success


def test_without_a_token_a_foreign_origin_is_refused(service):
    assert opens_socket(service.url, {"Origin": service.url})
    for origin in ({"Origin": one} for one in FOREIGN):
        refusal(service.post(**JOB, headers=origin), 403)
        refusal(service.http.post("/uploads", content=b"x", headers=origin), 403)
        assert not opens_socket(service.url, origin)


def test_workers_do_not_inherit_the_token(guarded):
    process = psutil.Process(guarded.process.pid)
    assert process.environ()["XPOOL_TOKEN"] == TOKEN
    children = process.children(recursive=True)
    assert children
    assert not any(TOKEN in str(child.environ()) for child in children)


def test_credentials_appear_in_no_job_log_or_error(guarded):
    urls = ["s3://key:hunter2@bucket/a.nc", "s3://bucket/a.nc?signature=hunter2"]
    urls += ["s3://key:hunter2/" + "x" * 80 + "@bucket/a.nc", "http://hunter2@127.0.0.1:1/a.nc"]
    answers = [guarded.http.post("/login", json=one) for one in ({"token": [TOKEN]}, [TOKEN])]
    for url in urls:
        changes = [{"source": url}, {"source": [url, 1]}, {"target": url}, {"weights": {"x": url}}]
        answers += [guarded.post(**JOB | change) for change in changes]
        answers.append(guarded.http.get("/datasets", params={"source": url}))
        body = {"inputs": JOB | {"source": {"href": url}}}
        answers.append(guarded.http.post("/processes/pool/execution", json=body))
    assert all(answer.is_client_error for answer in answers)
    guarded.run(**JOB)
    answers += [guarded.http.get(path) for path in ("/jobs", "/dashboard/info/main/logs.html")]
    state = (guarded.data / ".xpool").glob("jobs.sqlite*")
    texts = [one.text for one in answers] + [guarded.log.read_text()]
    for text in texts + [path.read_text("latin-1") for path in state]:
        assert not re.search(f"hunter2|{TOKEN}|{SECRET}", text), text
