"""Callers who must get nothing."""

import os
import pwd
import shutil
import socket
import ssl
import subprocess
import sys

import pytest

needs_second_account = pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0 or not shutil.which("curl"),
    reason="to act as a second account needs root on Linux, and curl",
)


def as_nobody(*command):
    nobody = pwd.getpwnam("nobody")
    account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    return subprocess.run(command, cwd="/", capture_output=True, text=True, timeout=60, **account)


def status_for_nobody(url, *flags):
    quietly = ("-sg", "--noproxy", "*", "-m", "30", "-o", os.devnull, "-w", "%{http_code}")
    return int(as_nobody("curl", *quietly, *flags, url).stdout)


def greeting(port, keys):
    """What a TLS port says first to a caller who shows the certificate in that folder, or none."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if keys:
        context.load_cert_chain(keys / "tls.crt", keys / "tls.key")
    with socket.create_connection(("127.0.0.1", port), 60) as plain:
        try:
            with context.wrap_socket(plain) as secured:
                return secured.recv(1)
        except (ssl.SSLError, ConnectionError):
            return b""
