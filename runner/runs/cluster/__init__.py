"""Spreads a run over Dask workers. Each runs the same engine, and streams its records back."""
