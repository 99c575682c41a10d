"""Keeping credentials out of text that others read."""

import re

_PASSWORD = re.compile(r"""://[^\s'"/@:]*(?::[^\s'"@]{0,2000})?@""")
_QUERY = re.compile(r"""(://[^\s'"?]{0,2000}\?)[^\s'"=]{0,200}=[^\s'"]*""")


def redact(text: str) -> str:
    """Without the user, password and query of any URL."""
    return _QUERY.sub(r"\1***", _PASSWORD.sub("://***@", text))
