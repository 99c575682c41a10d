"""A service with users."""

from contextlib import contextmanager
from copy import copy

import httpx

from tests.harness import serving, until
from xpool.server.users import add_user

TOKEN = "the-administrator-s-token"


@contextmanager
def serving_users(data, *flags, **popen):
    """The users file lies in the data root, as it does when one starts in a single folder."""
    with serving(data, "--users", "users", "--workers", 1, *flags, token=TOKEN, **popen) as admin:
        yield admin


def new_user(admin, name):
    """The same service, as that user."""
    user = copy(admin)
    user.token = add_user(admin.data / "users", name)
    headers = {"Authorization": f"Bearer {user.token}"}
    user.http = httpx.Client(base_url=admin.url, headers=headers, timeout=60, trust_env=False)
    until(lambda: user.http.get("/me").is_success)
    return user
