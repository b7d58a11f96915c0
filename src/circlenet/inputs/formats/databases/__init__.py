"""SQLite and PostgreSQL, read through ADBC as Arrow batches, with no per-row Python.

The outside text in a statement is the name of a schema, a table or a column, which is quoted, or
the user's own select, which becomes a subquery.
"""
