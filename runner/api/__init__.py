"""A typed function for each command. Nothing here prints, but for progress."""
