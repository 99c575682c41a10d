"""OGC API - Processes, Part 1: the routes that it adds to those of the jobs."""
