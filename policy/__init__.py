"""What code decides: gates, cascades, ordered rules, calibration and baselines."""
