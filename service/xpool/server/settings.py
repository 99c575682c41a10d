"""The service's settings: flags first, then XPOOL_ variables."""

import os
import re
from dataclasses import fields
from datetime import timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from dask.utils import parse_bytes, parse_timedelta
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from xpool.schema.limits import Limits
from xpool.server.callable_urls import checked_prefix
from xpool.storage.paths import is_url, locate, writable

# A URL stays whole, with any password in it, so that no piece of one is shown as a missing folder.
_WEB = r"(?i:https?)://(?:[^/@]*@)?(?:\[[^]]*\]|[^/:]*)(?::\d+)?"
_ROOT = re.compile(rf"\s*(?:{_WEB}|\w+://(?:[^/:@]*:[^@]*@)?)[^{os.pathsep}]*|[^{os.pathsep}]+")
# 'M' is left out: it may be meant as months.
_DURATION = re.compile(r"\d{1,6}(\.\d+)? ?(m|(?i:[shdw]|(second|minute|hour|day|week)s?))")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _bytes(size: Any) -> int:
    try:
        return int(parse_bytes(size))
    except (ValueError, OverflowError):
        raise ValueError("Give a size, such as 500MB or 2GiB") from None


def _place(name: str) -> str:
    writable(locate(name))
    return name


def _root(name: str) -> str:
    place = locate(name)
    if not is_url(name) and not place.is_dir():
        raise ValueError("Give a folder that exists, or a URL such as s3://bucket/folder")
    return name


_Size: TypeAlias = Annotated[PositiveInt, BeforeValidator(_bytes)]
_Prefix: TypeAlias = Annotated[str, AfterValidator(checked_prefix)]
_Root: TypeAlias = Annotated[str, AfterValidator(_root)]


def _setting(default: Any, metavar: str, text: str, unset: str = "") -> Any:
    """A field, with the help of its flag. ``unset`` is its default in words."""
    shown = unset or default
    return Field(default, title=metavar, description=f"{text} Default: {shown}." if shown else text)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="XPOOL_", env_ignore_empty=True, hide_input_in_errors=True
    )

    token: SecretStr | None = None
    host: str = _setting("127.0.0.1", "ADDRESS", "Beyond loopback, it needs XPOOL_TOKEN.")
    port: Annotated[int, Field(ge=0, le=65535)] = _setting(8000, "N", "0 picks a free one.")
    root_path: str = _setting("", "PREFIX", "The path at which a reverse proxy shows the service.")
    data: Annotated[list[_Root], Field(min_length=1), NoDecode] = _setting(
        ["."], "PATH|URL", "A folder that jobs may read and write; repeatable.", "this one"
    )
    read_only: Annotated[list[_Root], NoDecode] = _setting(
        [], "PATH|URL", "A folder that jobs may only read; repeatable.", "none"
    )
    users: Path | None = _setting(None, "FILE", "The file that `xpool users` writes.", "none")
    state: Path = _setting(".xpool", "PATH", "Holds the job database.")
    store: Annotated[str, AfterValidator(_place)] | None = _setting(
        None, "PATH|URL", "Holds uploads and kept results.", "STATE/store"
    )
    retention: timedelta | None = _setting(
        None, "TIME", "How long those are kept, such as 7d.", "for ever"
    )
    workers: PositiveInt | None = _setting(
        None, "N", "Worker processes.", "one per core, if memory allows"
    )
    memory_limit: str = _setting("auto", "SIZE", "Per worker, such as 2GiB.", "an equal share")
    scheduler: str | None = _setting(None, "ADDRESS", "A Dask scheduler to join, for its workers.")
    max_jobs: PositiveInt = _setting(
        4, "N", "How many jobs run at a time, besides each user's first and a small one."
    )
    max_queue: PositiveInt = _setting(Limits.queue, "N", "How many jobs may wait.")
    max_user_queue: PositiveInt = _setting(Limits.user_queue, "N", "How many of one user's may.")
    max_user_bytes: _Size | None = _setting(
        None, "SIZE", "The most in one user's uploads and kept results.", "no limit"
    )
    max_body: _Size = _setting("4MiB", "SIZE", "The largest JSON body.")
    max_upload: _Size = _setting("1TiB", "SIZE", "The largest upload.")
    max_window: PositiveInt = _setting(
        Limits.window, "N", "The most cells that a window spans, and the largest size."
    )
    max_padding: NonNegativeInt = _setting(Limits.padding, "N", "The most padding on a side.")
    max_result: _Size = _setting("1PiB", "SIZE", "The largest result, before compression.")
    max_blocks: PositiveInt = _setting(Limits.blocks, "N", "The most blocks in a job.")
    max_retries: NonNegativeInt = _setting(
        Limits.retries, "N", "Tries without progress before an outage fails a job."
    )
    allow_subscriber: Annotated[list[_Prefix], NoDecode] = _setting(
        [], "URL", "A job's subscriber is called only at or below this URL; repeatable.", "none"
    )
    log_format: Literal["text", "json"] = _setting("text", "text|json", "How entries are written.")

    @property
    def store_location(self) -> str:
        return self.store or str(self.state / "store")

    @property
    def limits(self) -> Limits:
        return Limits(**{one.name: getattr(self, f"max_{one.name}") for one in fields(Limits)})

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token is None:
            return None
        # One that is read from a file tends to end in a newline.
        text = token.get_secret_value().strip()
        if not (text and text.isascii() and text.isprintable()):
            raise ValueError("Use printable ASCII, such as the output of `openssl rand -hex 32`")
        return SecretStr(text)

    @field_validator("host")
    @classmethod
    def _is_guarded(cls, host: str, info: ValidationInfo) -> str:
        if not is_loopback(host) and not info.data.get("token"):
            raise ValueError(
                "Listening beyond loopback needs a token. Set XPOOL_TOKEN, or use 127.0.0.1"
            )
        return host

    @field_validator("users")
    @classmethod
    def _has_administrator(cls, file: Path | None, info: ValidationInfo) -> Path | None:
        if file and not info.data.get("token"):
            raise ValueError("Users need an administrator. Set XPOOL_TOKEN to that one's token")
        return file and file.expanduser().absolute()

    @field_validator("root_path")
    @classmethod
    def _is_prefix(cls, path: str) -> str:
        names = [name for name in path.split("/") if name]
        if not all(re.fullmatch(r"(?!\.+$)[\w.~@-]+", name, re.ASCII) for name in names):
            raise ValueError("Give a path of letters, digits and . _ ~ @ -, such as /xpool")
        return "".join(f"/{name}" for name in names)

    @field_validator("data", "read_only", mode="before")
    @classmethod
    def _split_roots(cls, value: Any) -> Any:
        return [root.strip() for root in _ROOT.findall(value)] if isinstance(value, str) else value

    @field_validator("allow_subscriber", mode="before")
    @classmethod
    def _split_urls(cls, value: Any) -> Any:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("state", mode="before")
    @classmethod
    def _is_local(cls, state: Any) -> Any:
        if is_url(str(state)):
            raise ValueError("The job database needs a local folder. Only --store may be a URL")
        return state

    @field_validator("retention", mode="before")
    @classmethod
    def _is_duration(cls, text: Any) -> Any:
        if not isinstance(text, str):
            return text
        if not _DURATION.fullmatch(text.strip()) or not (seconds := parse_timedelta(text.strip())):
            raise ValueError("Give a time above zero with its unit, such as 30m, 12h, 7d or 4w")
        return timedelta(seconds=seconds)

    @field_validator("memory_limit")
    @classmethod
    def _is_size(cls, limit: str) -> str:
        if limit != "auto" and _bytes(limit) < 2**28:
            raise ValueError(
                "A worker needs at least 256MiB. Give a size with its unit, such as 2GiB"
            )
        return limit
