"""Jobs: their records, their files, and the threads that run them."""
