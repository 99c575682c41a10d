"""What the workers have to offer."""

from dataclasses import dataclass
from typing import Self

# What a worker uses without any block: Python, the libraries, and the compiler.
_IDLE_WORKER = 340 * 2**20


@dataclass(frozen=True)
class Capacity:
    """The threads and the memory that a job is planned for."""

    threads: int
    memory: int
    """What one thread's block may use, in bytes."""

    @classmethod
    def of_process(cls, threads: int, memory_limit: int) -> Self:
        """Dask pauses a worker at four fifths of its limit."""
        spare = max(memory_limit * 4 // 5 - _IDLE_WORKER, memory_limit // 8)
        return cls(threads, spare // threads)
