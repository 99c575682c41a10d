"""Keeping credentials out of text that others read."""

import re

# What follows a colon is a password unless it is a port: its '@' may have been cut off.
_USER = re.compile(r"""://[^\s'"/@:\[]*+(?:@|:(?!\d+\b(?![@+]))[^\s'"@]+@?)""")
_QUERY = re.compile(r"""(://[^\s'"?]{0,2000}+\?)[^\s'"=]{0,200}+=[^\s'"]*""")


def redact(text: str) -> str:
    """Without the user, password and query of any URL."""
    return _QUERY.sub(r"\1***", _USER.sub("://***@", text))
