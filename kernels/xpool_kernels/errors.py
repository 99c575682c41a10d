"""The one error that bad options and bad data raise."""


class PoolingError(ValueError):
    """The options or the data cannot be pooled. The message names the cause and the fix."""
