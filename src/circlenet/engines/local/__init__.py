"""The engine for one machine, on Polars and NumPy."""
