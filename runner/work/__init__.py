"""Matches, studies and jobs, and the run that carries them out."""
