"""Where a result is staged, and how it is published at its target."""
