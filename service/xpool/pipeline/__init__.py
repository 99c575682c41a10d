"""From store to store: plan a job, run its blocks on workers, and publish the result."""
