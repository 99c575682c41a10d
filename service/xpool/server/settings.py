"""The service's settings: flags first, then XPOOL_ variables."""

import os
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any

from dask.utils import parse_bytes
from pydantic import DirectoryPath, Field, PositiveInt, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="XPOOL_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data: Annotated[list[DirectoryPath], NoDecode] = [Path()]
    state: Path = Path(".xpool")
    store: str | None = None
    workers: PositiveInt | None = None
    memory_limit: str = "auto"
    scheduler: str | None = None
    max_jobs: PositiveInt = 4

    @property
    def store_folder(self) -> Path:
        return self.state / "store" if self.store is None else Path(self.store)

    @field_validator("data", mode="before")
    @classmethod
    def _split_roots(cls, value: Any) -> Any:
        return value.split(os.pathsep) if isinstance(value, str) else value

    @field_validator("host")
    @classmethod
    def _is_loopback(cls, host: str) -> str:
        if host != "localhost" and not ip_address(host).is_loopback:
            raise ValueError("The service has no sign-in, so it listens on loopback. Use 127.0.0.1")
        return host

    @field_validator("store")
    @classmethod
    def _is_folder(cls, store: str | None) -> str | None:
        if store and "://" in store:
            raise ValueError("Give a folder, not a URL")
        return store

    @field_validator("memory_limit")
    @classmethod
    def _is_size(cls, limit: str) -> str:
        if limit != "auto" and parse_bytes(limit) < 2**28:
            raise ValueError(
                "A worker needs at least 256MiB. Give a size with its unit, such as 2GiB"
            )
        return limit
