"""Othello: rules, checks, players and match schedules."""
