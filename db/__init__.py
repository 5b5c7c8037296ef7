"""What is kept: the journal, the store, and its SQL."""
