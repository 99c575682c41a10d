"""Flags and variables, up to where the service would start."""

import os
from datetime import timedelta
from types import SimpleNamespace

import pytest
import typer
from typer.testing import CliRunner

from xpool.cli.serving import serve
from xpool.schema.limits import Limits
from xpool.server import running
from xpool.server.access import Policy
from xpool.server.app import create_app
from xpool.server.settings import Settings
from xpool_kernels import PoolingError


@pytest.fixture
def settings(monkeypatch, tmp_path):
    """What `xpool serve` would run with. Nothing listens."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("XPOOL_")]:
        monkeypatch.delenv(name)
    started, app = [], typer.Typer()
    monkeypatch.setattr(running, "serve", lambda settings, _: started.append(settings))
    app.command()(serve)

    def read(*flags, **variables):
        result = CliRunner().invoke(app, flags, env=variables, catch_exceptions=False)
        return started.pop() if result.exit_code == 0 else result.output

    return read


def test_every_setting_but_the_token_is_a_flag(settings):
    text = " ".join(settings("--token", "x", COLUMNS="200").split())
    assert "No such option" in text
    assert set(serve.__annotations__) == set(Settings.model_fields) - {"token"}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "pool.example"])
def test_listening_beyond_loopback_needs_a_token(settings, host):
    for empty in ({}, {"XPOOL_TOKEN": ""}):
        with pytest.raises(PoolingError, match="Set XPOOL_TOKEN"):
            settings("--host", host, **empty)
    accepted = settings("--host", host, XPOOL_TOKEN="hunter2\n")
    assert (accepted.host, accepted.token.get_secret_value()) == (host, "hunter2")
    assert "hunter2" not in repr(accepted)


def test_users_need_an_administrator(settings, tmp_path):
    with pytest.raises(PoolingError, match=r"--users .* Set XPOOL_TOKEN"):
        settings("--users", "users")
    given = settings(XPOOL_TOKEN="t", XPOOL_USERS="users", XPOOL_READ_ONLY=f"s3://a{os.pathsep}.")
    assert (given.users, given.read_only) == (tmp_path / "users", ["s3://a", "."])


def test_roots_are_split_as_in_path_but_urls_stay_whole(settings, tmp_path):
    (tmp_path / "me@home").mkdir()
    roots = ["s3://one/a b", ".", "s3://two", str(tmp_path), "s3://three/", "me@home"]
    for some in (roots[:4], roots[4:]):
        assert settings(XPOOL_DATA=os.pathsep.join(some) + os.pathsep).data == some
    given = settings("--data", "s3://one/a:b", "--store", "s3://two/kept", XPOOL_DATA="absent")
    assert (given.data, given.store_location) == (["s3://one/a:b"], "s3://two/kept")


@pytest.mark.parametrize("name", ["XPOOL_DATA", "XPOOL_STORE", "XPOOL_STATE", "XPOOL_TOKEN"])
@pytest.mark.parametrize(
    "url",
    [
        "s3://key:hunter2@bucket/é",
        "s3://key:/hunter2/x@bucket/é",
        "s3://bucket/é?signature=hunter2",
        "ftp://key:hunter2@127.0.0.1/é",
    ],
)
def test_a_secret_is_refused_unseen(settings, name, url):
    with pytest.raises(PoolingError, match=name) as refused:
        settings(**{name: url})
    assert "hunter2" not in str(refused.value)


def test_subscribers_are_allowed_by_flags_or_a_variable(settings):
    urls = ["https://a.example/hooks", "http://127.0.0.1:1"]
    assert settings().allow_subscriber == []
    assert settings(XPOOL_ALLOW_SUBSCRIBER=", ".join(urls)).allow_subscriber == urls
    assert settings(*(f"--allow-subscriber={one}" for one in urls)).allow_subscriber == urls
    for bad in ("a.example", "https://*.example", "https://me:x@a.example", "https://a.example?b"):
        with pytest.raises(PoolingError, match=r"--allow-subscriber .* Give a URL such as"):
            settings("--allow-subscriber", bad)


def test_limits(settings):
    assert settings().limits == Limits()
    flags = "--max-window 1 --max-padding 0 --max-result 3kB --max-blocks 4 --max-body 1.5MiB"
    given = settings(
        *flags.split(), "--max-retries", "6", XPOOL_MAX_QUEUE="5", XPOOL_MAX_UPLOAD="2 GB"
    )
    assert given.limits == Limits(window=1, padding=0, result=3000, blocks=4, queue=5, retries=6)
    assert (given.max_body, given.max_upload) == (3 * 2**19, 2 * 10**9)


@pytest.mark.parametrize(
    ("text", "hours"), [("7d", 168), ("30m", 0.5), ("1.5 hours", 1.5), ("2W", 336), ("1 day ", 24)]
)
def test_retention(settings, text, hours):
    assert settings("--retention", text).retention == timedelta(hours=hours)


@pytest.mark.parametrize(
    ("flag", "value", "advice"),
    [
        ("--retention", "7", "with its unit"),
        ("--retention", "1M", "with its unit"),
        ("--retention", "0d", "above zero"),
        ("--max-upload", "big", "Give a size"),
        ("--max-body", "0", "greater than 0"),
        ("--root-path", "/a/../b", "such as /xpool"),
        ("--root-path", "/a;b", "such as /xpool"),
        ("--log-format", "xml", "'text' or 'json'"),
    ],
)
def test_a_bad_value_is_named_with_its_flag(settings, flag, value, advice):
    with pytest.raises(PoolingError, match=f"{flag} .* cannot be '{value}'.*{advice}"):
        settings(flag, value)


def test_a_prefix_cannot_look_like_a_route(settings):
    policy = Policy(is_local=True, takes_account=True, takes_token=False)
    parts = [policy, None, None, None, None, SimpleNamespace(dashboard_password=""), None]
    create_app(settings("--root-path", "jobs-2/"), *parts)
    with pytest.raises(PoolingError, match="Try /xpool/jobs/a"):
        create_app(settings("--root-path", "/jobs/a"), *parts)
