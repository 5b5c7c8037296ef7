"""Othello as work: matches, positions and grading."""
