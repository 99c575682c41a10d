"""What a dataset's names and attributes mean, and what pooling makes of them."""
