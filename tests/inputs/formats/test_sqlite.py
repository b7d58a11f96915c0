import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.frames import get_rows

import circlenet
from circlenet import CircleNetError
from circlenet.tables.loader import load_unencoded_table

SCHEMA = """
create table users(id int, name text, bio text);
insert into users values (1, 'al', 'x'), (2, 'bo', 'y');
create table follows(follower_id, followed_id);
insert into follows values (1, 2);"""
WAL = "pragma journal_mode = wal;"
LATIN_1 = "cast(x'636166e9' as text)"
FOLLOWERS_CSV = "id,nickname,followers\n2,bo,1\n1,al,0\n"


def run_sql(path, sql, close=True):
    """Write from another process, as an app does. Without `close`, commits stay in the WAL."""
    script = (
        "import os, sqlite3, sys\n"
        "connection = sqlite3.connect(sys.argv[1], timeout=20)\n"
        "connection.executescript(sys.stdin.buffer.read().decode())\n"
        + ("connection.close()" if close else "os._exit(0)")
    )
    subprocess.run([sys.executable, "-c", script, path], input=sql.encode(), check=True)


def count_rows(context, table):
    return load_unencoded_table(context, context.require_table(table), ()).stats.row_count


@pytest.fixture
def path(tmp_path):
    return tmp_path / "app.db"


def test_invalid_text_is_an_error_only_where_it_is_used(path, cli):
    run_sql(path, f"{SCHEMA} update users set bio = {LATIN_1} where id = 1;")
    assert cli("followers", path).out == FOLLOWERS_CSV
    status, _, err = cli("followers", path, "--columns", "pages.nickname=bio")
    assert status == 1
    assert "the column bio is needed, but it holds text that is not UTF-8" in err


def test_invalid_names_of_unused_columns_and_tables_are_ignored(path, cli):
    renamed = f"replace(name, 'zz', {LATIN_1})"
    run_sql(
        path,
        f"""{SCHEMA} alter table users add zz; create table zz(a); pragma writable_schema = on;
        update sqlite_master
        set name = {renamed}, tbl_name = {renamed}, sql = replace(sql, 'zz', {LATIN_1});""",
    )
    assert cli("followers", path).out == FOLLOWERS_CSV


def test_equal_integers_and_reals_are_one_id(path):
    run_sql(path, f"{SCHEMA} drop table users; insert into follows values (3.0, 2.0), (1.0, 2);")
    assert circlenet.load(path).followers().rows() == [(2, None, 2), (1, None, 0), (3, None, 0)]


def test_wal_commit_is_seen_only_by_later_queries(path):
    run_sql(path, WAL + SCHEMA)
    network = circlenet.load(pages=path, follows=path)
    with network._dataset.open_query(None) as context:
        assert count_rows(context, "pages") == 2
        path.read_bytes()  # closing any descriptor drops this process's POSIX locks on the file
        run_sql(path, "insert into follows values (2, 1);")
        assert count_rows(context, "follows") == 1
        run_sql(path, "delete from users where id = 2;")
        assert network.followers().rows() == [(1, "al", 1)]


def test_snapshot_survives_the_exit_of_the_last_writer(path):
    run_sql(path, WAL + SCHEMA)
    with circlenet.load(path)._dataset.open_query(None) as context:
        path.read_bytes()
        run_sql(path, "insert into follows values (2, 1);")
        assert count_rows(context, "follows") == 1


def test_idle_query_lets_a_writer_commit_and_mixes_no_snapshots(path):
    run_sql(path, SCHEMA)
    with circlenet.load(path)._dataset.open_query(None) as context:
        run_sql(path, "begin exclusive; rollback;")
        assert count_rows(context, "pages") == 2
        run_sql(path, "insert into follows values (2, 1);")
        with pytest.raises(CircleNetError, match="changed while it was being read"):
            count_rows(context, "follows")


def test_abandoned_scan_holds_no_lock_after_its_query(path):
    run_sql(path, SCHEMA)
    with circlenet.load(path)._dataset.open_query(None) as context:
        next(blocks := context.require_table("pages").parts[0].read_blocks(["id"]))
    run_sql(path, "delete from users;")
    with pytest.raises(CircleNetError, match="the query has ended"):
        next(blocks)


@pytest.mark.parametrize("kept_files", [(), ("wal",), ("wal", "shm")], ids=str)
def test_wal_database_opens_in_read_only_directory(path, kept_files):
    run_sql(path, WAL + SCHEMA)
    run_sql(path, "insert into follows values (2, 1);", close=not kept_files)
    if kept_files == ("wal",):
        Path(f"{path}-shm").unlink()
    files = {file: file.read_bytes() for file in path.parent.iterdir()}
    for file in files:
        file.chmod(0o444)
    path.parent.chmod(0o555)
    # Without its capabilities, root obeys permissions too.
    prefix = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    command = [*prefix, sys.executable, "-m", "circlenet", "followers", path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    path.parent.chmod(0o755)
    assert result.stdout == "id,nickname,followers\n1,al,1\n2,bo,1\n", result.stderr
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == files


@pytest.mark.parametrize("invalid_id", [1, 2000], ids=["in the sample", "past the sample"])
def test_loaded_network_skips_invalid_text_until_it_is_needed(path, read, invalid_id):
    run_sql(
        path,
        f"""{SCHEMA} insert into users
          with recursive ids(n) as (select 3 union all select n + 1 from ids where n < 2000)
          select n, 'u' || n, 'z' from ids;
        update users set bio = {LATIN_1} where id = {invalid_id};""",
    )
    network = read(path)
    assert get_rows(network.followers())[:2] == [(2, "bo", 1), (1, "al", 0)]
    with pytest.raises(CircleNetError, match=r"the column bio is needed.*not UTF-8"):
        network.one_way(same="bio")


def test_id_column_is_found_despite_invalid_text(path, cli):
    run_sql(
        path,
        f"""{SCHEMA} update users set bio = {LATIN_1};
        update follows set follower_id = 'al', followed_id = 'bo';""",
    )
    assert cli("followers", path).out == "id,nickname,followers\nbo,bo,1\nal,al,0\n"
