"""One read-only transaction for each query, directly and through PgBouncer."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from support import postgres
from support.postgres import run_sql
from support.requirements import require_dependency
from support.waiting import wait_until

import circlenet
from circlenet import CircleNetError
from circlenet.tables.loader import load_unencoded_table

SCHEMA = """
drop schema public cascade;
create schema public;
create table users as select n id, 'u' || n username from generate_series(1, 3) n;
create table follows(follower_id int, followed_id int);
insert into follows values (1, 2), (3, 2);
create table events(user_id int, profile_id int, kind text, occurred_at timestamptz);
insert into events values (1, 2, 'view', '2024-01-01');
create view many_follows as
  select n follower_id, n::bigint + 1 followed_id from generate_series(1, 2000000) n;
create view failing as select n src, 1 / (5000 - n) dst from generate_series(1, 9000) n;
"""
FOLLOWERS = [(2, "u2", 2), (1, "u1", 0), (3, "u3", 0)]
OPEN_TRANSACTIONS = """
select count(*) from pg_stat_activity
where backend_type = 'client backend' and xact_start is not null and pid <> pg_backend_pid()"""
SESSION_STATE = """
select pg_backend_pid();
select name, setting from pg_settings;
select name from pg_cursors union all select name from pg_prepared_statements"""


@pytest.fixture(scope="module")
def server_url():
    require_dependency(postgres.find_bin_directory(), "PostgreSQL")
    with postgres.start_server() as (url, _):
        yield url


@pytest.fixture
def url(server_url):
    run_sql(server_url, SCHEMA)
    return server_url


@pytest.fixture
def pooler_url(url):
    require_dependency(postgres.find_pgbouncer(), "PgBouncer")
    with postgres.start_pgbouncer(url) as pooler_url:
        yield pooler_url


def count_rows(context, table):
    return load_unencoded_table(context, context.require_table(table), ()).stats.row_count


def start_scan(context, table):
    part = context.require_table(table).parts[0]
    next(blocks := part.read_blocks(list(part.schema.columns.roles)))
    return blocks


@pytest.mark.parametrize("parameters", ["", "?pgbouncer=true&schema=public"])
def test_pooled_connection_state_is_unchanged(pooler_url, cli, parameters):
    initial_state = run_sql(pooler_url, SESSION_STATE)
    assert cli("people", pooler_url + parameters).status == 0
    failure = cli("followers", pooler_url + parameters, "--follows", "failing")
    assert "table failing cannot be read: division by zero." in failure.err
    assert run_sql(pooler_url, "insert into follows values (2, 1) returning 1") == "1"
    assert run_sql(pooler_url, SESSION_STATE) == initial_state


def test_all_tables_are_read_in_one_transaction(url):
    for table in ("users", "follows"):
        run_sql(
            url,
            f"alter table {table} rename to stored_{table}; create view {table} as select *,"
            " concat_ws(' ', pg_backend_pid(), now(), current_setting('transaction_isolation'),"
            f" current_setting('transaction_read_only')) origin from stored_{table}",
        )
    # Each argument opens the database by itself.
    with circlenet.load(pages=url, follows=url)._dataset.open_query(None) as context:
        sources = [context.require_table(table).parts[0].source for table in ("pages", "follows")]
        (origin,) = {next(source.read_blocks(["origin"]))[0, 0] for source in sources}
    assert origin.endswith("repeatable read on")


def test_commit_during_a_query_is_not_seen(url):
    network = circlenet.load(url)
    with network._dataset.open_query(None) as context:
        assert count_rows(context, "pages") == 3
        run_sql(url, "insert into users values (4, 'u4'); insert into follows values (4, 1)")
        assert circlenet.load(url).followers().height == 4
        assert count_rows(context, "follows") == 2
    assert run_sql(url, OPEN_TRANSACTIONS) == "0"


def test_truncation_during_a_query_is_an_error(url):
    with circlenet.load(url)._dataset.open_query(None) as context:
        run_sql(url, "truncate events; insert into events values (1, 3, 'view', '2024-01-02')")
        with pytest.raises(CircleNetError, match="events was truncated"):
            count_rows(context, "activity")


def test_failed_statement_keeps_the_snapshot_and_other_scans(url):
    network = circlenet.load(url, follows="many_follows", friends="failing")
    with network._dataset.open_query(None) as context:
        blocks = start_scan(context, "follows")
        run_sql(url, "delete from users")
        with pytest.raises(CircleNetError, match="division by zero"):
            count_rows(context, "friends")
        assert count_rows(context, "pages") == 3
        assert list(blocks)[-1]["follower_id"][-1] == 2_000_000


@pytest.mark.parametrize("is_abandoned", [False, True])
def test_unfinished_scan_does_not_block_other_threads(url, is_abandoned):
    network = circlenet.load(url, follows="many_follows")
    with network._dataset.open_query(None) as context, ThreadPoolExecutor(1) as pool:
        blocks = start_scan(context, "follows")
        future = pool.submit(count_rows, context, "pages")
        if is_abandoned:
            blocks.close()
        assert future.result() == 3
        assert is_abandoned or list(blocks)[-1]["follower_id"][-1] == 2_000_000


def test_interrupt_ends_the_transaction_and_its_scans(pooler_url, url):
    network = circlenet.load(pooler_url, follows="many_follows")
    initial_state = run_sql(pooler_url, SESSION_STATE)
    with pytest.raises(KeyboardInterrupt), network._dataset.open_query(None) as context:
        blocks = start_scan(context, "follows")
        raise KeyboardInterrupt
    assert run_sql(url, OPEN_TRANSACTIONS) == "0"
    with pytest.raises(CircleNetError, match="the query has ended"):
        list(blocks)
    assert run_sql(pooler_url, SESSION_STATE) == initial_state
    assert network.inactive().height == 2


def test_end_of_a_query_cancels_a_running_statement(url):
    run_sql(url, "create view slow as select 1 src, 2 dst from pg_sleep(60)")
    count_sleeping_query = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'"
    with ThreadPoolExecutor(1) as pool:
        with circlenet.load(url, friends="slow")._dataset.open_query("activity") as context:
            future = pool.submit(count_rows, context, "friends")
            wait_until(lambda: run_sql(url, count_sleeping_query) == "1")
        with pytest.raises(CircleNetError, match="canceling statement"):
            future.result()
    assert run_sql(url, OPEN_TRANSACTIONS) == "0"


def test_concurrent_queries_keep_their_snapshot(pooler_url, url):
    network = circlenet.load(pooler_url)
    barrier = Barrier(4)

    def get_followers(_):
        barrier.wait()
        return network.followers().rows()

    with network._dataset.open_query(None) as context, ThreadPoolExecutor(4) as pool:
        run_sql(url, "delete from follows; delete from events")
        assert list(pool.map(get_followers, range(4))) == [FOLLOWERS] * 4
        assert count_rows(context, "activity") == 1
    assert run_sql(url, OPEN_TRANSACTIONS) == "0"


def test_cached_query_does_not_prolong_a_transaction(url):
    dataset = circlenet.load(url)._dataset
    first_query = dataset.open_query(None)
    first_query.__enter__()
    with dataset.open_query(None):
        assert run_sql(url, OPEN_TRANSACTIONS) == "1"
        first_query.__exit__(None, None, None)
        assert run_sql(url, OPEN_TRANSACTIONS) == "0"
