"""Our own files: studies, locks, thresholds and models."""
