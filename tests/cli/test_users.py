"""xpool users, and the file that it writes."""

from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest
from typer.testing import CliRunner

from xpool import PoolingError
from xpool.cli import make_app
from xpool.server.users import Users, add_user, read_users

DIGEST = "ab" * 32


@pytest.fixture
def file(tmp_path):
    return tmp_path / "users"


def users(file, *words):
    arguments = ["users", *words, "--users", str(file)]
    return CliRunner().invoke(make_app("users"), arguments, catch_exceptions=False).output


def test_add_prints_only_a_token_that_the_file_does_not_hold(file):
    (token,) = users(file, "add", "ann").split()
    assert file.read_text() == f"ann:{sha256(token.encode()).hexdigest()}\n"
    assert (file.stat().st_mode & 0o777, [*file.parent.iterdir()]) == (0o600, [file])
    assert Users(file).with_token(token) == "ann"
    assert Users(file).with_token(read_users(file)["ann"]) is None


def test_a_file_that_was_edited_by_hand_keeps_its_comments(file):
    file.write_text(f"\ufeff# Équipe\r\n\r\n ann : {DIGEST.upper()} # left\r\n# end", "utf-8")
    assert read_users(file) == {"ann": DIGEST}
    users(file, "add", "bob")
    assert users(file, "list") == "ann\nbob\n"
    assert users(file, "remove", "ann") == ""
    assert file.read_text("utf-8").startswith("# Équipe\n\n# end\nbob:")


def test_no_user_is_lost_when_several_are_added_at_once(file):
    names = {f"user-{number}" for number in range(20)}
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda name: add_user(file, name), names))
    assert set(read_users(file)) == names


@pytest.mark.parametrize("name", ["", "Admin", "a b", "a:b", "a\n", "../a", "<b>", "é", "a" * 65])
def test_an_unusable_name(file, name):
    with pytest.raises(PoolingError, match="cannot be named"):
        users(file, "add", name)


def test_a_name_that_is_taken_or_unknown(file):
    with pytest.raises(PoolingError, match="no users file"):
        users(file, "list")
    users(file, "add", "ann")
    with pytest.raises(PoolingError, match="remove it first"):
        users(file, "add", "Ann")
    with pytest.raises(PoolingError, match=r"no user 'bob'\. It has 'ann'"):
        users(file, "remove", "bob")


@pytest.mark.parametrize(
    "line", ["bob", "bob:", "bob:secret", f"bob:{DIGEST}", f"ann:{'1' * 64}", f"admin:{'1' * 64}"]
)
def test_a_service_does_not_start_on_a_broken_line_or_repeat_it(file, line):
    file.write_text(f"ann:{DIGEST}\n{line}\n")
    with pytest.raises(PoolingError, match="Line 2 of the users file") as refused:
        Users(file)
    assert "secret" not in str(refused.value).replace(str(file), "")
