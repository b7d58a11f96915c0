"""Selects as tables, and results written to a table, in SQLite and in PostgreSQL."""

import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest
from support import postgres
from support.app_database import APP_SQL, run_sqlite
from support.postgres import PASSWORD
from support.project_files import uncomment
from support.requirements import require_dependency

import circlenet
from circlenet import CircleNetError
from circlenet.outputs.databases import writer

LIVE = ["--where", "pages.suspended_at="]
LIKES = (
    "select l.account_id as actor, p.account_id as page, l.created_at as time"
    " from likes l join posts p on p.id = l.post_id"
)
OLD_TABLE = """
create table counts(followers integer, nickname varchar(9), id integer primary key);
insert into counts values (9, 'old', 9);"""
FOLLOWER_ROWS = "2|bo|2\n3|cy|1\n4|di|1\n6|flo|1\n1|al|0"
COUNTS_QUERY = "select id, nickname, followers from counts order by followers desc, id"
# The command, which stops itself after it has sent the first batch of rows.
STOPPING_COMMAND = """
import os, signal
from circlenet.cli.main import main
from circlenet.outputs.databases.writer import TableWriter
execute = TableWriter._execute_with_rows
def execute_and_stop(*arguments, **options):
    execute(*arguments, **options)
    os.kill(os.getpid(), signal.SIGSTOP)
TableWriter._execute_with_rows = execute_and_stop
main()
"""


class Database(NamedTuple):
    source: str
    run_sql: object


@pytest.fixture(scope="module")
def server():
    require_dependency(postgres.find_bin_directory(), "PostgreSQL")
    with postgres.start_server() as (url, run_sql):
        yield Database(url, run_sql)


@pytest.fixture
def postgresql(server, write):
    server.run_sql(
        "set client_min_messages = warning; drop schema public cascade; create schema public;"
        + APP_SQL
    )
    return server


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, write):
    if request.param == "postgresql":
        return request.getfixturevalue("postgresql")
    run_sqlite("app.db", APP_SQL)
    return Database("app.db", partial(run_sqlite, "app.db"))


def write_followers(cli, database, table, *options):
    return cli(
        "followers", database.source, *LIVE, "-o", database.source, "--table", table, *options
    )


def test_new_user_gets_a_report_and_writes_suggestions_back(cli, postgresql, monkeypatch):
    url = postgresql.source
    assert cli("init", f"{url}?password={PASSWORD}&application_name=x").status == 0
    assert PASSWORD not in Path("circlenet.toml").read_text()
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    uncomment("circlenet.toml", "where = ", "activity = [")
    assert cli("report", "-o", "report").status == 0
    assert Path("report/top-pages.csv").read_text().splitlines()[1:3] == ["2,bo,,3", "3,cy,,1"]
    assert cli("trend", "--every", "week").out.splitlines()[1:] == [
        "2024-01-01T00:00:00Z,3,3,2,3",
        "2024-01-08T00:00:00Z,2,2,3,2",
        "2024-01-15T00:00:00Z,2,2,0,0",
    ]
    options = ["--links", "following", "--why", "1", "-o", url, "--table", "suggestions"]
    assert cli("suggest", *options).status == 0
    # Account 1 has blocked 6, and 5 is suspended.
    assert postgresql.run_sql("select * from suggestions order by 1, 2") == (
        "1|1|3|1|{2}\n1|2|4|1|{2}\n3|1|4|1|{2}\n3|2|6|1|{2}"
    )


def test_any_table_may_be_a_select(database):
    network = circlenet.load(
        database.source,
        pages="SELECT id, upper(username) AS name FROM accounts WHERE suspended_at IS NULL;",
        follows="""-- it's (not; closed
            with f as (select account_id follower, target_account_id followed from follows)
            select * from f where followed <> 5 and ';)' <> 'a://b' -- the end""",
        activity=["posts", LIKES],
    )
    assert network.followers().row(0) == (2, "BO", 2)
    assert network.top_pages(1, action="likes").rows() == [(2, "BO", None, 3)]
    unused_tables = network.check().filter(finding="passed over")["detail"]
    assert {"likes", "comments"}.intersection(unused_tables) == {"comments"}
    assert network.favorites(action="posts").row(1) == (2, 2, 0)
    assert network.common_friends(pairs="select 1 a, 3 b", links="either").rows() == [
        (1, 3, 1, [2])
    ]
    suggestions = network.suggest(
        links="following", exclude="select 3 a, 6 b", never="select id from accounts where id = 4"
    )
    assert suggestions.select("id", "suggested").rows() == [(1, 3)]


@pytest.mark.parametrize(
    ("select", "message"),
    [
        ("select 1 a, 2 b; delete from follows", "one select, not several statements"),
        ("select 1 a, 2 b) x, (select 3", "unbalanced parentheses"),
        ("with gone as (delete from follows returning *) select * from gone", "cannot be read"),
        ("select * from follows join accounts on accounts.id = 1", "several columns named"),
        ("select nothing from follows", "a select in .*, table follows cannot be read"),
    ],
)
def test_invalid_select_is_an_error(database, select, message):
    with pytest.raises(CircleNetError, match=message):
        circlenet.load(database.source, follows=select, all_rows=True).followers()
    assert database.run_sql("select count(*) from follows") == "6"


def test_select_is_read_only_and_keeps_types(postgresql):
    postgresql.run_sql("create sequence counter")
    with pytest.raises(CircleNetError, match="read-only transaction"):
        circlenet.load(postgresql.source, follows="select nextval('counter') a, 1 b").followers()
    lists = "select 1.0::numeric as follower, array[2, 3] as followed, $x$;)$x$ as note"
    network = circlenet.load(postgresql.source, follows=lists, ignore="pages")
    assert network.followers()["id"].to_list() == [2, 3, 1]


def test_select_needs_a_database_even_if_that_has_one_table(cli, write):
    select = "select b as follower, a as followed from ties"
    write("net/follows.csv", "1,2\n")
    assert (
        "only if DATA is a SQLite or PostgreSQL" in cli("followers", "net", "--follows", select).err
    )
    run_sqlite("one.db", "create table ties as select 1 a, 2 b")
    assert cli("followers", "one.db", "--follows", select).out.splitlines()[1] == "1,,1"


def test_table_is_created_on_each_engine(read, database):
    network = read(database.source, where="pages.suspended_at=")
    network.to(database.source, table="counts").followers()
    assert database.run_sql(COUNTS_QUERY) == FOLLOWER_ROWS


def test_table_name_is_quoted_and_times_are_kept(database):
    network = circlenet.load(database.source, where="pages.suspended_at=", activity=LIKES)
    network.to(database.source, table='odd "name" --').inactive(3)
    query = """select id from "odd ""name"" --" where last_active = '2024-01-03T10:00:00Z'"""
    assert database.run_sql(query) == "1"


def test_rows_are_replaced_and_dependents_survive(cli, database, monkeypatch):
    monkeypatch.setattr(writer, "_BATCH_ROWS", 2)
    database.run_sql(f"""{OLD_TABLE}
        create index by_nickname on counts(nickname);
        create view leaders as select nickname from counts where followers > 1""")
    for _ in range(2):
        status, out, err = write_followers(cli, database, "counts")
        assert (status, out) == (0, "")
        assert "Wrote 5 rows to" in err
        assert PASSWORD not in err
        assert database.run_sql(COUNTS_QUERY) == FOLLOWER_ROWS
    assert database.run_sql("drop index by_nickname; select * from leaders") == "bo"


def test_empty_result_needs_an_option(cli, database):
    database.run_sql(OLD_TABLE)
    no_one = ["--where", "pages.id=99"]
    status, _, err = write_followers(cli, database, "counts", *no_one)
    assert (status, "give --allow-empty" in err) == (1, True)
    assert database.run_sql(COUNTS_QUERY) == "9|old|9"
    for table in ("counts", "fresh"):
        assert write_followers(cli, database, table, *no_one, "--allow-empty").status == 0
        assert database.run_sql(f"select count(followers) from {table}") == "0"


def test_inputs_and_other_relations_are_refused(cli, database):
    database.run_sql(f"""{OLD_TABLE}
        create view shown as select * from counts;
        create table mutes as select * from counts""")
    follows = ["--follows", "select 9 follower, 9 followed"]
    activity = "select id actor from posts where id in (select id from shown)"
    for table, options, reason in [
        ("counts", ["--pages", "counts", *follows], "it is an input"),
        ("counts", ["--pages", "shown", *follows], "it is an input"),
        ("counts", ["--activity", activity], "it is an input"),
        ("mutes", [], "it is an input"),
        ("shown", [], "it is not a table, but of the kind view"),
        ("posts", [], "its columns are id, account_id, body, created_at, and those of the result"),
        ("users", [], "it would be read as the pages table"),
    ]:
        output = ["-o", database.source, "--table", table]
        status, _, err = cli("followers", database.source, "--all-rows", *options, *output)
        assert (status, reason in err, PASSWORD in err) == (2, True, False), err
    assert database.run_sql(COUNTS_QUERY) == "9|old|9"


def test_failed_write_keeps_the_old_rows(cli, database):
    database.run_sql("""
        create table counts(id int, nickname text, followers int unique);
        insert into counts values (9, 'old', 9)""")
    status, _, err = write_followers(cli, database, "counts")
    assert (status, "table counts cannot be written" in err) == (1, True)
    assert database.run_sql(COUNTS_QUERY) == "9|old|9"


def test_killed_write_keeps_the_old_rows(database):
    database.run_sql(OLD_TABLE)
    follows = """with recursive n(i) as (select 1 union all select i + 1 from n where i < 300000)
        select i as follower, 0 as followed from n"""
    arguments = ["followers", database.source, "--follows", follows, "--ignore", "pages", "-q"]
    output = ["-o", database.source, "--table", "counts"]
    with subprocess.Popen([sys.executable, "-c", STOPPING_COMMAND, *arguments, *output]) as process:
        _, status = os.waitpid(process.pid, os.WUNTRACED)
        process.kill()
    assert os.WIFSTOPPED(status)
    assert process.returncode == -signal.SIGKILL
    assert database.run_sql(COUNTS_QUERY) == "9|old|9"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o app.db", "app.db is a database. Name its table with --table NAME."),
        ("-o app --format csv", "app is a database."),
        ("--table t", "give both -o DATABASE and --table NAME"),
        ("-o out.csv --table t", "Give a SQLite file on this machine, or a postgresql:// URL."),
        ("-o f.csv --table t", "Give a SQLite file"),
        ("-o out.csv --allow-empty", "--allow-empty is for a database"),
        ("-o new.db --table t --format csv", "--format is for files"),
    ],
)
def test_invalid_output_options_write_nothing(cli, write, options, message):
    run_sqlite("app", "create table kept(a)")
    status, _, err = cli("followers", write("f.csv", "1,2\n"), *options.split())
    assert (status, message in err) == (2, True)
    assert sorted(os.listdir()) == ["app", "f.csv"]


def test_index_does_not_replace_a_database(cli, write):
    run_sqlite("app.db", "create table kept as select 1")
    assert "app.db is a database" in cli("index", write("f.csv", "1,2\n"), "-o", "app.db").err
    assert run_sqlite("app.db", "select * from kept") == "1"


def test_sqlite_file_is_created_with_lists_as_json(cli, write):
    write("f.txt", '=a m\nm é"\n')
    assert (
        cli(
            "suggest",
            "f.txt",
            "--why",
            "1",
            "--quote",
            "none",
            "-o",
            "sqlite:///new/out.db",
            "--table",
            "t",
        ).status
        == 0
    )
    assert run_sqlite("new/out.db", "select id, suggested, via ->> 0 from t") == '=a|é"|m\né"|=a|m'


def test_postgresql_columns_keep_their_types_and_grants(postgresql):
    a, b, c = (f"00000000-0000-0000-0000-00000000000{letter}" for letter in "abc")
    network = circlenet.load(friends=[(a, b), (b, c)])
    postgresql.run_sql("""
        create table direct(id uuid, rank smallint, suggested varchar(36), score real, via text[]);
        create table staged(id uuid, rank numeric, suggested uuid, score numeric, via uuid[]);
        create table encoded(id text, rank text, suggested text, score text, via jsonb);
        create table short(id varchar(3), rank numeric, suggested text, score text, via text);
        create table rounded(id text, rank int, suggested text, score int, via text);
        grant select on direct to public""")
    for table, via in (("direct", f"{{{b}}}"), ("staged", f"{{{b}}}"), ("encoded", f'["{b}"]')):
        network.to(postgresql.source, table=f"public.{table}").suggest(for_=a, why=1)
        assert postgresql.run_sql(f"table {table}") == f"{a}|1|{c}|1|{via}"
    assert postgresql.run_sql("select has_table_privilege('public', 'direct', 'select')") == "t"
    for table, message in (("short", "value too long"), ("rounded", "invalid input syntax")):
        with pytest.raises(CircleNetError, match=message):
            network.to(postgresql.source, table=table).suggest(why=1, score="adamic-adar")


def test_postgresql_write_changes_no_other_table(cli, postgresql):
    postgresql.run_sql(f"""{OLD_TABLE}
        create table notes(id int references counts on delete cascade);
        insert into notes values (9)""")
    assert "would change notes too" in write_followers(cli, postgresql, "counts").err
    assert postgresql.run_sql("table notes") == "9"


def test_postgresql_input_is_recognized_through_a_pooler(cli, postgresql):
    require_dependency(postgres.find_pgbouncer(), "PgBouncer")
    with postgres.start_pgbouncer(postgresql.source) as url:
        assert (
            "it is an input"
            in cli("followers", url, *LIVE, "-o", postgresql.source, "--table", "blocks").err
        )
        # The pool has one connection, so the read must end before the write begins.
        assert write_followers(cli, Database(url, None), "counts").status == 0
    assert postgresql.run_sql(COUNTS_QUERY) == FOLLOWER_ROWS


def test_postgresql_errors_show_no_password(cli, write, postgresql):
    write("f.csv", "1,2\n")
    url = postgresql.source
    for failing_url in (
        f"{url}x",
        url.replace(PASSWORD, f"{PASSWORD}%zz"),
        url.replace("postgresql", "mysql"),
        url.replace("postgresql", "other"),
    ):
        for options in ([], ["--table", "t"]):
            status, _, err = cli("followers", "f.csv", "-o", failing_url, *options)
            assert (status > 0, PASSWORD in err) == (True, False)
