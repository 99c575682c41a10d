"""Making the service's own files private to its account."""

import logging
import stat
from contextlib import suppress
from pathlib import Path

from xpool.jobs.files import DATABASE, STATE_NAMES
from xpool.server.settings import Settings
from xpool.storage import durability
from xpool.storage.paths import is_inside, locate

_log = logging.getLogger("xpool.server")


def create_state(state: Path) -> None:
    """Private from the start: whoever has opened a file keeps it through a change of mode."""
    with suppress(OSError):  # It exists, or the job store will say what is wrong.
        state.mkdir(0o700, parents=True, exist_ok=True)
        # SQLite gives its other files the mode of this one.
        (state / DATABASE).touch(0o600, exist_ok=False)


def make_private(settings: Settings) -> None:
    state = settings.state.resolve()
    own = [state / name for name in STATE_NAMES]
    in_use = (Path.cwd(), *map(locate, (*settings.data, *settings.read_only)))
    # A folder that has another use, such as /tmp or a volume with the data, keeps its own mode.
    if not (state.stat().st_mode & stat.S_ISVTX or any(is_inside(one, state) for one in in_use)):
        own.append(state)
    for path in own:
        try:
            with suppress(FileNotFoundError):
                durability.make_private(path)
        except OSError as error:  # Some volumes have fixed modes, or belong to root.
            _log.warning("Cannot make %s private: %s.", path, error.strerror)
