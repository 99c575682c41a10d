"""What the runner counts. No label holds a job's id or a user's text."""

from prometheus_client import CollectorRegistry, Counter, Histogram


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.queue_wait = Histogram(
            "xpool_queue_wait_seconds",
            "From a job's submission to its start.",
            buckets=(0.01, 0.1, 1, 10, 60, 600, 3600, 6 * 3600, 24 * 3600),
            registry=registry,
        )
        self.blocks = Counter("xpool_blocks", "Blocks finished.", registry=registry)
        self.decoded = Counter(
            "xpool_decoded_bytes", "Those blocks' share of their plans' inputs.", registry=registry
        )
        self.written = Counter(
            "xpool_result_bytes", "Those blocks' share of their plans' results.", registry=registry
        )
        retries = Counter(
            "xpool_retries",
            "Tasks that the cluster lost, and jobs whose storage failed.",
            ["of"],
            registry=registry,
        )
        self.task_retries, self.job_retries = retries.labels("task"), retries.labels("job")
