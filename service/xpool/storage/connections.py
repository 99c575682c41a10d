"""Connections to a web server: which proxy leads there, and when to try again."""

import socket
import ssl
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from ipaddress import ip_address, ip_network
from urllib.request import getproxies, proxy_bypass

import httpx

from xpool.storage.overlapping import READERS
from xpool_kernels import PoolingError

_LIMITS = httpx.Limits(max_connections=2 * READERS)


def transport_to(url: httpx.URL) -> httpx.HTTPTransport:
    """httpx would send loopback requests to a proxy too, and fails on networks in no_proxy."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or _is_exempt(url, proxies.get("no", "")) or _is_this_machine(url.host):
        return httpx.HTTPTransport(limits=_LIMITS)
    try:
        proxy = proxy if "://" in proxy else f"http://{proxy}"
        return httpx.HTTPTransport(limits=_LIMITS, proxy=proxy)
    except (ValueError, httpx.InvalidURL):
        # The message does not repeat the proxy's URL, which may hold a password.
        raise PoolingError(
            f"The proxy in {url.scheme}_proxy or all_proxy is not usable. Give one like "
            f"http://HOST:PORT or socks5://HOST:PORT, or add {url.host} to no_proxy."
        ) from None


def is_refused_by_tls(error: BaseException | None) -> bool:
    """A connection that merely broke off has another errno, or the reason given here."""
    while error is not None and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    is_tls = error is not None and error.errno == ssl.SSL_ERROR_SSL
    return is_tls and getattr(error, "reason", None) != "UNEXPECTED_EOF_WHILE_READING"


def seconds_to_wait(retry_after: str) -> float:
    with suppress(ValueError):
        return int(retry_after)
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0


def _is_exempt(url: httpx.URL, no_proxy: str) -> bool:
    for entry in map(str.strip, no_proxy.split(",")):
        if entry in ("*", f"{url.scheme}://{url.host}", f"{url.scheme}://{url.netloc.decode()}"):
            return True
        with suppress(ValueError):
            if ip_address(url.host) in ip_network(entry, strict=False):
                return True
    return bool(proxy_bypass(url.netloc.decode()))


def _is_this_machine(host: str) -> bool:
    if f".{host}".rstrip(".").endswith(".localhost"):
        return True
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):  # Only the proxy may know the name.
        return False
    addresses = (ip_address(one[4][0]) for one in found)
    plain = (getattr(one, "ipv4_mapped", None) or one for one in addresses)
    return any(one.is_loopback or one.is_unspecified for one in plain)
