"""Paths that one process has resolved, for a worker, which has neither its roots nor its jobs."""

from dataclasses import dataclass, field

from xpool.sources.opening import PathResolver, changed
from xpool.storage.paths import DataRoots, StoragePath


@dataclass(frozen=True)
class KnownPaths:
    """A resolver that only repeats the answers of another."""

    paths: dict[str, StoragePath] = field(default_factory=dict)
    roots: dict[StoragePath, DataRoots | None] = field(default_factory=dict)

    def source(self, name: str) -> StoragePath:
        if name not in self.paths:
            raise changed(f"The list of files, which has gained {name!r},")
        return self.paths[name]

    target = source

    def data_roots(self, source: StoragePath) -> DataRoots | None:
        return self.roots[source]


@dataclass(frozen=True)
class Recorder:
    """A resolver that asks another, and keeps its answers."""

    resolver: PathResolver
    known: KnownPaths = field(default_factory=KnownPaths)

    def source(self, name: str) -> StoragePath:
        return self.keep(name, self.resolver.source(name))

    def target(self, name: str) -> StoragePath:
        return self.keep(name, self.resolver.target(name))

    def data_roots(self, source: StoragePath) -> DataRoots | None:
        return self.resolver.data_roots(source)

    def keep(self, name: str, path: StoragePath) -> StoragePath:
        self.known.paths[name], self.known.roots[path] = path, self.data_roots(path)
        return path
