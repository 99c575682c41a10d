"""Expressions over regions, and their evaluation."""
