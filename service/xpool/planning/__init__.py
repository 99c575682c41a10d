"""From a request to numbered tasks that fit in memory."""
