"""A small app's tables, in SQL that SQLite and PostgreSQL both accept."""

import sqlite3
from contextlib import closing

# Account 5 is suspended, and account 1 has blocked account 6.
APP_SQL = """
create table accounts(
  id bigint primary key, username text unique, suspended_at timestamptz, created_at timestamptz);
insert into accounts values
  (1, 'al', null, '2024-01-01'), (2, 'bo', null, '2024-01-01'), (3, 'cy', null, '2024-01-02'),
  (4, 'di', null, '2024-01-09'), (5, 'ed', '2024-02-01', '2024-01-09'),
  (6, 'flo', null, '2024-01-10');
create table follows(
  id bigint primary key, account_id bigint references accounts,
  target_account_id bigint references accounts, created_at timestamptz);
insert into follows values
  (11, 1, 2, '2024-01-02'), (12, 2, 3, '2024-01-03'), (13, 2, 4, '2024-01-10'),
  (14, 2, 5, '2024-01-10'), (15, 3, 2, '2024-01-11'), (16, 2, 6, '2024-01-11');
create table blocks(account_id bigint, target_account_id bigint);
insert into blocks values (1, 6);
create table posts(
  id bigint primary key, account_id bigint references accounts, body text, created_at timestamptz);
insert into posts values
  (1, 2, 'a', '2024-01-02 10:00:00'), (2, 3, 'b', '2024-01-09 10:00:00'),
  (3, 2, 'c', '2024-01-16 10:00:00');
create table likes(
  account_id bigint references accounts, post_id bigint references posts, created_at timestamptz);
insert into likes values
  (1, 1, '2024-01-03 10:00:00'), (3, 1, '2024-01-04 10:00:00'), (4, 2, '2024-01-10 10:00:00'),
  (5, 3, '2024-01-17 10:00:00');
create table comments(
  id bigint primary key, account_id bigint references accounts, post_id bigint references posts,
  parent_id bigint references comments, body text, created_at timestamptz);
insert into comments values (1, 4, 3, null, 'd', '2024-01-18 10:00:00');
create table sessions(account_id bigint references accounts, token text, created_at timestamptz);
"""


def run_sqlite(path, sql):
    """Run the statements `sql`. Like psql, return the last one's rows as text."""
    *statements, query = sql.strip().rstrip(";").split(";")
    with closing(sqlite3.connect(path, autocommit=True)) as connection:
        connection.executescript(";".join(statements))
        rows = connection.execute(query).fetchall()
    return "\n".join("|".join("" if cell is None else str(cell) for cell in row) for row in rows)
