"""What is printed when a run ends."""
