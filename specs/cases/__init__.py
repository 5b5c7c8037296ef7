"""A study's cases and their labels."""
