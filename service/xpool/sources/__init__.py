"""From the names in a request to lazy datasets."""
