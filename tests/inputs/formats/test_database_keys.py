import sqlite3
from contextlib import closing

from support import postgres
from support.requirements import require_dependency

from circlenet.inputs.formats.databases.postgresql import open_postgresql
from circlenet.inputs.formats.databases.registry import get_registry
from circlenet.inputs.formats.databases.sqlite import open_sqlite
from circlenet.inputs.formats.temporary import TemporaryStorage
from circlenet.paths import DatabaseUrl, LocalPath

SCHEMA = """
create table users(name text unique, id int primary key);
create table pairs(a int, b int, primary key (b, a));
create table follows(
  src int references USERS, dst text references users(NAME), x int, y int,
  foreign key (x, y) references pairs(b, a));
create view recent as select * from follows;
"""
EXPECTED_KEYS = {
    "users": (("id",), ()),
    "pairs": (("b", "a"), ()),
    "follows": ((), (("dst", "users", "name"), ("src", "users", "id"))),
    "recent": ((), ()),
}


def read_keys(open_database, source):
    storage = TemporaryStorage()
    with get_registry(storage).track_query([]):
        tables = open_database(source, storage).entries
        for table in tables.values():
            table.read_sample()
    return {
        name: (table.metadata.primary_key, table.metadata.foreign_keys)
        for name, table in tables.items()
    }


def test_sqlite_keys_are_read(tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db")) as connection:
        connection.executescript(
            f"{SCHEMA} create table broken(a references absent, b references pairs);"
        )
    keys = read_keys(open_sqlite, LocalPath(tmp_path / "app.db"))
    assert keys == EXPECTED_KEYS | {"broken": ((), ())}


def test_postgresql_keys_are_read_with_only_the_select_privilege():
    require_dependency(postgres.find_bin_directory(), "PostgreSQL")
    with postgres.start_server() as (url, run_sql):
        run_sql(f"""{SCHEMA}
            create schema old;
            create table old.users(id int primary key) partition by hash (id);
            create table old.part partition of old.users for values with (modulus 1, remainder 0);
            create table posts(author int references old.users);
            create role reader login password '{postgres.PASSWORD}';
            grant usage on schema old to reader;
            grant select on all tables in schema public, old to reader;""")
        keys = read_keys(open_postgresql, DatabaseUrl(url.replace("//app", "//reader")))
    assert keys == EXPECTED_KEYS | {
        "old.users": (("id",), ()),
        "posts": ((), (("author", "old.users", "id"),)),
    }
