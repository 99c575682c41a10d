"""The request, and the service's documents."""
