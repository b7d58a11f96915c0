"""Replacing the rows of a table in SQLite or PostgreSQL. This is the only write to a database."""
