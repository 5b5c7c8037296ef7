"""Carries out any kind of work: its state, replay, workers, progress and estimate."""
