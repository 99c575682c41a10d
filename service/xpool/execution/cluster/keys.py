"""The key that a cluster's parts share. Whoever has it can run code on them."""

import hashlib
import hmac
import os
import secrets
import sys
from datetime import datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from distributed.security import Security

from xpool_kernels import PoolingError


def new_security() -> Security:
    """Unlike Dask's temporary key, it does not expire under a service that runs for a year."""
    key, certificate = _pair(secrets.token_bytes(32))
    roles = ("client", "scheduler", "worker")
    return Security(
        require_encryption=True,
        tls_ca_file=certificate,
        **{f"tls_{role}_key": key for role in roles},
        **{f"tls_{role}_cert": certificate for role in roles},
    )


def dashboard_password(security: Security) -> str:
    """Empty without a key."""
    key = security.get_tls_config_for_role("client")["key"]
    if not key:
        return ""
    try:
        pem = key.encode() if "\n" in key else Path(key).read_bytes()
    except OSError as error:
        raise PoolingError(f"Cannot read Dask's TLS key {key}: {error.strerror}.") from error
    return hmac.new(pem, b"dashboard", "sha256").hexdigest()


def write_keys(folder: Path, token: str) -> None:
    """A token gives the same key wherever it is known. Without one, the key is random, and kept."""
    if token:
        # Slow on purpose: anyone may ask for the certificate, and try tokens against it.
        seed = hashlib.scrypt(token.encode(), salt=b"xpool cluster", n=2**14, r=8, p=8, dklen=32)
    elif (folder / "tls.key").exists():
        return
    else:
        seed = secrets.token_bytes(32)
    key, certificate = _pair(seed)
    for name, text in {"ca.crt": certificate, "tls.crt": certificate, "tls.key": key}.items():
        partial = folder / f".{name}"
        partial.touch(0o600)
        partial.write_text(text)
        partial.replace(folder / name)


def _pair(seed: bytes) -> tuple[str, str]:
    """A key, and a certificate that is its own authority. Both follow from the seed alone."""
    key = Ed25519PrivateKey.from_private_bytes(seed)
    name = x509.Name.from_rfc4514_string("CN=xpool")
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=1,
        not_valid_before=datetime(2000, 1, 1),
        not_valid_after=datetime(9999, 12, 31),
    ).sign(key, None)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private.decode(), certificate.public_bytes(Encoding.PEM).decode()


if __name__ == "__main__":
    write_keys(Path(sys.argv[1]), os.environ.get("XPOOL_TOKEN", "").strip())
