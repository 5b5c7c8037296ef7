"""From recorded answers to a decision, with no new calls."""
