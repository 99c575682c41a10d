"""Where a result grows, and how it takes its place."""
