"""Othello positions as the cases of a study, with players as its arms."""

from runner.work.positions.summary import summarise
from runner.work.positions.work import load

__all__ = ["load", "summarise"]
