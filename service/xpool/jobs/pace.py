"""How fast a job advances while it has workers, and so how long it still needs."""

from collections import deque

_LEAST_SECONDS = 1
_STALL_SECONDS, _STALL_FACTOR = 5, 10


class Pace:
    """A stopwatch that counts only the time from one piece of progress to the next."""

    def __init__(self) -> None:
        self._seconds, self._pieces = 0.0, 0
        self._last: tuple[float, int] | None = None
        self._gaps: deque[float] = deque(maxlen=100)

    def pause(self) -> None:
        """The time since the last progress is dropped, since the outage began somewhere in it."""
        self._last = None

    def note(self, done: int, now: float) -> None:
        then, before = self._last = self._last or (now, done)
        if done > before:
            if not self._is_stall(gap := now - then):
                self._seconds += gap
                self._pieces += done - before
            self._gaps.append(gap)
        if done != before:
            self._last = now, done

    def seconds_for(self, pieces: int) -> int | None:
        """None while there is too little to go by."""
        if self._seconds < _LEAST_SECONDS:
            return None
        return round(pieces * self._seconds / self._pieces)

    def _is_stall(self, gap: float) -> bool:
        """Dask takes minutes to notice a frozen worker, so only the gap's length shows it."""
        return gap > max(_STALL_SECONDS, _STALL_FACTOR * max(self._gaps, default=gap))
