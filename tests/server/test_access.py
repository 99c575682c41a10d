"""Who gets in, with a token and without one."""

import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.harness import LONG_JOB, refusal
from tests.s3 import SECRET
from tests.server.guarded import BEARER, JOB, PREFIX, TOKEN

FOREIGN = ["http://elsewhere.test", "http://127.0.0.1:1", "null"]


def sign_in(client, **headers):
    response = client.post("/login", json={"token": TOKEN}, headers=headers)
    assert response.status_code == 204
    return response.headers["set-cookie"]


def dashboard_socket(url, headers):
    address = f"{url.replace('http', 'ws', 1)}/dashboard/status/ws"
    page = httpx.get(f"{url}/dashboard/status", headers=BEARER, trust_env=False).text
    session = ["bokeh", re.search(r'"token":"([^"]+)"', page)[1]]
    return connect(address, additional_headers=headers, subprotocols=session, proxy=None)


def opens_socket(url, headers):
    try:
        with dashboard_socket(url, headers) as one:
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
    assert opened == {("get", "/health"), ("get", "/ready"), ("get", "/login"), ("post", "/login")}
    assert {path for path in paths for one in paths[path].values() if "security" not in one} == {
        path for _, path in opened
    }


def test_the_page_is_open_and_leads_nowhere_else(stranger):
    html = {"Accept": "text/html"}
    assert "<html" in stranger.get("/", headers=html).raise_for_status().text
    refusal(stranger.get("/?f=json", headers=html), 401)
    refusal(stranger.get("/jobs", headers=html), 401)
    refusal(stranger.get("/static/%2e%2e/jobs"), 404)


@pytest.mark.parametrize("path", ["dashboard", "dashboard/", "dashboard/info/main/a.html", "docs"])
def test_only_a_browser_is_sent_to_the_sign_in_form(stranger, path):
    html = {"Accept": "text/html"}
    answer = stranger.get(f"/{path}", headers=html)
    form = httpx.URL(answer.headers["location"])
    assert (answer.status_code, form.path, form.params["next"]) == (303, f"{PREFIX}/", path)
    refusal(stranger.get(f"/{path}"), 401)
    refusal(stranger.post(f"/{path}", headers=html), 401)
    refusal(stranger.get(f"/{path}", headers=html | {"Authorization": "Bearer wrong"}), 401)


def test_a_caller_learns_what_admitted_them(guarded, stranger, service):
    link = stranger.get("/login", params={"token": TOKEN})
    assert link.headers["location"] == f"{PREFIX}/"
    answers = [
        one.get("/me").json()["admitted_by"] for one in (stranger, guarded.http, service.http)
    ]
    assert answers == ["session", "token", "account"]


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


def test_a_cookie_is_good_only_as_issued(stranger):
    name, value = sign_in(stranger).split(";")[0].split("=")
    stranger.cookies.clear()
    for cookie, status in {value: 200, f"9{value}": 401, "": 401, TOKEN: 401}.items():
        assert stranger.get("/jobs", headers={"Cookie": f"{name}={cookie}"}).status_code == status
    refusal(stranger.get("/jobs", headers={"Authorization": f"Bearer {value}"}), 401)


def test_signing_out_ends_that_session_and_its_streams(guarded, stranger):
    cookies = []
    for _ in range(2):
        cookies.append({"Cookie": sign_in(stranger).split(";")[0]})
        stranger.cookies.clear()
    leaving, staying = cookies
    job = guarded.submit(**LONG_JOB)
    with (
        dashboard_socket(guarded.url, leaving) as closed,
        dashboard_socket(guarded.url, staying) as kept,
        stranger.stream("GET", f"/jobs/{job}/events", headers=leaving) as events,
    ):
        lines = events.iter_lines()
        assert next(lines).startswith("data:")
        stranger.post("/logout", headers=leaving).raise_for_status()
        assert not any("successful" in line for line in lines)
        with pytest.raises(ConnectionClosed):
            while True:
                closed.recv(10)
        with pytest.raises(TimeoutError):
            while True:
                kept.recv(0)
    guarded.http.delete(f"/jobs/{job}").raise_for_status()
    refusal(stranger.get("/jobs", headers=leaving), 401)
    assert stranger.get("/jobs", headers=staying).is_success
    assert "ASGI" not in guarded.log.read_text()


def test_a_read_token_reads_one_result_and_nothing_else(guarded, stranger):
    job, other = (guarded.run(**JOB) for _ in range(2))
    token = guarded.http.get(f"/jobs/{job}/read-token").json()["token"]

    def status(request):
        headers = {"Authorization": f"Bearer {token}"}
        return stranger.request(*request.split(), headers=headers).status_code

    assert status(f"GET /jobs/{job}/results/result.zarr/zarr.json") == 200
    assert status(f"GET /jobs/{job}/results/%2e%2e/%2e%2e/{other}") == 404
    refused = [f"GET /jobs/{other}/results/result.zarr/zarr.json", f"GET /jobs/{job}"]
    refused += [f"DELETE /jobs/{job}", f"DELETE /jobs/{job}/results/", "POST /jobs"]
    with ThreadPoolExecutor(len(refused)) as threads:
        assert set(threads.map(status, refused)) == {401}


def test_no_answer_may_be_kept_by_a_shared_cache(guarded):
    job = guarded.run(**JOB)
    ends = ("", "/events", "/results", "/results/result.zarr/zarr.json", "/results/result.zarr.zip")
    paths = [f"/jobs/{job}{end}" for end in (*ends, "/preview", "/read-token", "/results/absent")]
    for path in (*paths, "/jobs", "/folders", "/metrics", "/dashboard/status"):
        assert "private" in guarded.http.get(path).headers["cache-control"], path


def test_the_docs_name_only_the_services_own_files(guarded):
    links = re.findall(r'(?:src|href)="(.*?)"', guarded.http.get("/docs").text)
    assert len(links) == 3
    for link in links:
        assert link.startswith(f"{PREFIX}/")
        assert guarded.http.get(link.removeprefix(PREFIX)).is_success


@pytest.mark.slow
def test_the_docs_work_offline(browser, guarded):
    with browser.new_context(extra_http_headers=BEARER) as context:
        page, asked, said = context.new_page(), [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: said.append(message.text))
        page.goto(f"{guarded.url}/docs")
        page.get_by_text("Get Health").click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute", exact=True).click()
        page.get_by_text("Response headers").wait_for()
    assert not said
    assert all(url.startswith((guarded.url, "data:")) for url in asked)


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
