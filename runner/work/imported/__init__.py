"""Answers that another tool recorded, brought into the store as a study's run."""
