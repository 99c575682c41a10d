"""Which account of this machine is at the other end of a connection. Only Linux tells."""

import os
import socket
import struct
import sys
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any

# From sock_diag(7). Reading /proc/net/tcp would take milliseconds a request, and can skip lines.
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_HEADER = struct.Struct("=IHH8x")
_QUESTION = struct.Struct("=BB2xI36s4xq")
_ANSWER = struct.Struct("=xB2x48x12xII")
_ENDS = struct.Struct("!HH16s16s")
_ANY_STATE, _NO_COOKIE, _LISTENING = 2**32 - 1, -1, 10


def is_own_account(client: Any, server: Any) -> bool:
    """Each is a host and a port."""
    with suppress(OSError, ValueError):
        return bool(client and server) and _owner(client, server) == os.geteuid()
    return False


def tells_accounts(host: str) -> bool:
    """Tried on a real connection, since sandboxes and some kernels leave the means out."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with (
        suppress(OSError),
        socket.create_server((host, 0), family=family) as listener,
        socket.create_connection(listener.getsockname()[:2], 5) as caller,
    ):
        return is_own_account(caller.getsockname(), caller.getpeername()) and not _is_ambiguous()
    return False


def _is_ambiguous() -> bool:
    """In a user namespace, all accounts from outside it have one number, which may be ours."""
    if os.geteuid() != int(Path("/proc/sys/kernel/overflowuid").read_text()):
        return False
    return Path("/proc/self/uid_map").read_text().split() != ["0", "0", str(2**32 - 1)]


def _owner(client: Any, server: Any) -> int | None:
    if sys.platform != "linux":
        return None
    source, target = ip_address(client[0]), ip_address(server[0])
    family = socket.AF_INET if source.version == 4 else socket.AF_INET6
    ends = _ENDS.pack(client[1], server[1], source.packed, target.packed)
    question = _QUESTION.pack(family, socket.IPPROTO_TCP, _ANY_STATE, ends, _NO_COOKIE)
    header = _HEADER.pack(_HEADER.size + len(question), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + question)
        answer = kernel.recv(4096, socket.MSG_DONTWAIT)
    if _HEADER.unpack_from(answer)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    state, owner, inode = _ANSWER.unpack_from(answer, _HEADER.size)
    # A closed socket has no inode, and passes for root's. One that has gone finds a listener.
    return int(owner) if inode and state != _LISTENING else None
