"""Pictures of a job's source and result. The service picks the planes, and a worker draws them."""
