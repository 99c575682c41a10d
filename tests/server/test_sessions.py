"""Sessions and tokens, through restarts and over time."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import SecretStr
from starlette.requests import HTTPConnection

from tests.harness import serving
from tests.server.guarded import TOKEN
from xpool.server import sessions
from xpool.server.tokens import Tokens
from xpool.server.users import Users, add_user


def tokens(folder, token=TOKEN):
    return Tokens(SecretStr(token), folder, Users(folder / "users"))


def started(folder, token=TOKEN):
    return sessions.Sessions(tokens(folder, token), folder)


def browser_with(cookie):
    headers = [(b"host", b"localhost"), (b"cookie", f"xpool_session={cookie}".encode())]
    return HTTPConnection({"type": "http", "path": "/", "headers": headers})


def test_a_session_outlasts_a_restart_but_not_its_end_its_week_or_its_token(tmp_path):
    first = started(tmp_path)
    kept, ended, old = (browser_with(first.start("admin")) for _ in range(3))
    first.end(first.find(ended))
    os.utime(tmp_path / f"{first.find(old)}.session", (0, time.time() - 8 * 24 * 3600))
    second = started(tmp_path)
    assert [bool(second.find(one)) for one in (kept, ended, old)] == [True, False, False]
    assert not started(tmp_path, "another").find(kept)


def test_sessions_do_not_pile_up_or_push_out_another_users(tmp_path, monkeypatch):
    monkeypatch.setattr(sessions, "_MOST", 2)
    add_user(tmp_path / "users", "ann@example.org")
    known = started(tmp_path)
    browsers = [browser_with(known.start(one)) for one in ("ann@example.org", *["admin"] * 3)]
    assert [bool(started(tmp_path).find(one)) for one in browsers] == [True, False, True, True]
    assert len(list(tmp_path.glob("*.session"))) == 3


def test_signing_in_needs_no_disk(tmp_path):
    known = started(tmp_path / "absent/access")
    assert known.find(browser_with(known.start("admin")))


def test_a_read_token_outlasts_a_restart_but_not_the_token(tmp_path):
    issued = tokens(tmp_path).for_result("job", "admin")
    assert tokens(tmp_path).reader(issued, "job") == "admin"
    assert not tokens(tmp_path, "another").reader(issued, "job")
    assert not tokens(tmp_path / "elsewhere").reader(issued, "job")


@pytest.mark.slow
def test_wrong_tokens_wait_and_the_right_one_does_not(data):
    with serving(data, "--workers", 1, token=TOKEN) as service, ThreadPoolExecutor(60) as threads:
        http, wrong = service.http, {"Authorization": "Bearer wrong"}
        guesses = [threads.submit(http.get, "/jobs", headers=wrong) for _ in range(30)]
        guesses += [threads.submit(http.post, "/login", json={"token": "no"}) for _ in range(30)]
        time.sleep(1)
        assert http.get("/jobs").is_success
        assert http.post("/login", json={"token": TOKEN}).is_success
        assert sum(not guess.done() for guess in guesses) > 10
        assert {guess.result().status_code for guess in guesses} == {401}
