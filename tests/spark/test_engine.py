import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import narwhals as nw
import polars as pl
import pytest
from support.frames import get_rows, parse_edges, to_frame
from support.oracle import (
    DEFAULT_QUERIES,
    OPTION_QUERIES,
    PAGE_QUERIES,
    SqlOracle,
    generate_network,
    with_text_ids,
)
from support.waiting import wait_until

import circlenet
from circlenet.engines.base import to_narwhals
from circlenet.engines.spark import block_operators, blocks, failures, jvm, reader, results
from circlenet.errors import translate_memory_errors
from circlenet.friends.sources.tables import load_table_graph
from circlenet.inputs.model import sources
from circlenet.tables.loader import load_table

pytestmark = pytest.mark.spark


@pytest.fixture
def small_tasks(monkeypatch):
    monkeypatch.setattr(blocks, "TASK_ROW_COUNT", 7000)


def explain_query(spark, sample, plan, run_query):
    explanations = []
    with circlenet.load(sample, spark=spark, plan=plan) as network:
        run_query(network.explain(explanations.append))
    return explanations[0]


def list_shuffle_keys(plan, ignored_key=None):
    """The first column of each hash or `repartitionById` exchange in a physical plan."""
    keys = re.findall(r"Exchange (?:hashpartitioning|.*?direct_shuffle_partition_id)\((\w+)", plan)
    return [key for key in keys if key != ignored_key]


def test_simple_plan_shuffles_rows_and_joins_reduce_side(spark, sample):
    plan = explain_query(spark, sample, "simple", lambda network: network.top_pages())
    assert "SortMergeJoin" in plan
    assert "BroadcastHashJoin" not in plan
    assert re.search(
        r"HashAggregate.*\n.*Exchange hashpartitioning\(page.*\n(.*Filter.*\n)?.*MapInArrow", plan
    )


def test_optimized_plan_shuffles_buckets_and_joins_map_side(spark, sample, small_tasks):
    plan = explain_query(spark, sample, "optimized", lambda network: network.top_pages())
    assert "BroadcastHashJoin" in plan
    assert "SortMergeJoin" not in plan
    assert list_shuffle_keys(plan, ignored_key="id") == ["bucket"]


def test_deduplicate_edges_shuffles_rows_or_buckets(spark, sample, small_tasks):
    simple, optimized = (
        explain_query(spark, sample, plan, lambda network: network.one_way(edges=True))
        for plan in ("simple", "optimized")
    )
    assert re.search(r"hashpartitioning\(low#\d+L, high#", simple)
    assert "BroadcastHashJoin" in simple  # both plans join regions map-side
    assert "a broadcast (map-side) array of groups" in optimized
    assert list_shuffle_keys(optimized) == ["bucket"]


@pytest.mark.parametrize("name", ["followers", "favorites", "one_way", "inactive"])
def test_optimized_plan_never_unpacks_link_table(spark, sample, name):
    plan = explain_query(spark, sample, "optimized", lambda network: getattr(network, name)())
    assert not re.search(r"\b(follower|followed|actor|page|a|b)#", plan)


@pytest.mark.parametrize("seed", [200, 201, 202])
def test_reports_match_sql_across_blocks_and_buckets(spark, monkeypatch, seed):
    monkeypatch.setattr(blocks, "TASK_ROW_COUNT", 40)
    monkeypatch.setattr(sources, "BLOCK_ROWS", 25)
    tables = generate_network(seed)
    oracle = SqlOracle(**tables)
    with circlenet.load(**tables, spark=spark, time_unit="hours", id_case="exact") as network:
        for name, options in DEFAULT_QUERIES + (OPTION_QUERIES + PAGE_QUERIES)[seed % 3 :: 3]:
            actual = with_text_ids(to_frame(getattr(network, name)(**options)))
            assert actual == getattr(oracle, name)(**options), (name, options)


def test_reader_unifies_id_width_and_type_across_splits(spark, write, monkeypatch):
    monkeypatch.setattr(blocks, "TASK_ROW_COUNT", 4)
    for last_id in (2**40, "ann"):
        for index, text in enumerate(("1,2\n3,2\n3,1\n", "1,2\n", f"1,2\n2,1\n{last_id},2\n")):
            write(f"follows/part-{index}.csv", "src,dst\n" + text * 9)
        local = circlenet.load(follows="follows")
        with circlenet.load(follows="follows", spark=spark) as network:
            assert get_rows(network.followers())[0][2] == 3
            assert to_frame(network.one_way(anywhere=True)).equals(local.one_way(anywhere=True))


def test_reader_repartitions_large_split(spark, sample, small_tasks, monkeypatch):
    monkeypatch.setattr(reader, "_MAX_SPLIT_BYTES", 100)
    with circlenet.load(sample, spark=spark) as network:
        assert to_frame(network.followers()).equals(circlenet.load(sample).followers())


def test_optimized_plan_shuffles_above_broadcast_limit(spark, sample, override_setting):
    override_setting("spark.circlenet.broadcastBytes", "100")
    local = circlenet.load(sample)
    explanations = []
    with circlenet.load(sample, spark=spark) as network:
        assert to_frame(network.explain(explanations.append).one_way()).equals(local.one_way())
    assert "map-side" not in explanations[0]


def test_shuffle_distributes_hub_edges_evenly(spark, monkeypatch):
    monkeypatch.setattr(blocks, "TASK_ROW_COUNT", 1000)
    follows = pl.DataFrame({"src": range(1, 12_000), "dst": 0})
    with circlenet.load(follows=follows, spark=spark) as network:
        with network._dataset.open_query("follows") as context:
            table = load_table(context, "follows")
        edges = table.operators.deduplicate_edges(
            table.rows.rename({"follower": "a", "followed": "b"})
        ).to_native()
        sizes = to_frame(edges.selectExpr("spark_partition_id() as task"))["task"].value_counts()
        assert get_rows(network.followers())[0] == (0, None, 11_999)
    assert len(sizes) == 12
    assert sizes["count"].max() < 1300


def test_shuffle_defaults_to_table_row_count(spark, sample, small_tasks):
    with circlenet.load(sample, spark=spark) as network:
        with network._dataset.open_query("follows") as context:
            table = load_table(context, "follows")
        unsized_edges = table.engine.to_block_frame(
            to_narwhals(table.rows).rename({"follower": "a", "followed": "b"})
        )
        # The 16,000 follows need 3 tasks, which is rounded up to a multiple of the 2 cores.
        assert (
            table.operators.deduplicate_edges(unsized_edges).to_native().rdd.getNumPartitions() == 4
        )


def test_compare_counts_rows_inside_buckets(spark, sample, override_setting, monkeypatch):
    monkeypatch.setattr(blocks, "TASK_ROW_COUNT", 15_000)
    override_setting("spark.sql.files.maxPartitionBytes", "700k")  # two splits of activity
    with circlenet.load(sample, spark=spark) as network:
        simple, optimized, _, distinct = network.compare("TaskB", "followers").rows(named=True)
    assert simple["report"] == "top-pages"
    assert simple["records_shuffled"] >= 20_000
    assert 400 < optimized["records_shuffled"] <= 2 * (400 + 10)  # and the top ten
    assert simple["bytes_shuffled"] > optimized["bytes_shuffled"] > 0
    assert simple["stages"] > 0
    # A combiner cannot shrink a distinct count, however few buckets there are.
    follow_count = len((sample / "Follows.csv").read_text().splitlines())
    assert follow_count < distinct["records_shuffled"] < follow_count + 5 * 400


def test_engine_leaves_caller_session_unchanged(spark):
    def list_persisted_rdds():
        return set(spark.sparkContext._jsc.getPersistentRDDs())

    follows = spark.createDataFrame([(1, 2), (2, 1), (2, 3), (3, 2)], "`from.id` int, `to.id` int")
    initial_settings = spark.sql("set").collect()
    initial_rdds = list_persisted_rdds()
    with circlenet.load(follows=follows) as network:
        result = network.followers()
        assert get_rows(network.suggest()) == [(1, 1, 3, 1), (3, 1, 1, 1)]
        assert list_persisted_rdds() - initial_rdds
    assert spark.sql("set").collect() == initial_settings
    assert list_persisted_rdds() - initial_rdds == set()
    assert get_rows(result) == [(2, None, 2), (1, None, 1), (3, None, 1)]


def test_large_result_streams_partitions_in_order(spark, sample, write, monkeypatch):
    monkeypatch.setattr(results, "_MIN_STREAMING_BYTES", 0)
    with circlenet.load(sample, spark=spark) as network:
        network.to("out.parquet").common_friends(all_pairs=True)
    assert pl.read_parquet("out.parquet").equals(
        circlenet.load(sample).common_friends(all_pairs=True)
    )


def test_streamed_result_leaves_no_job_in_scheduler(spark, sample, write, monkeypatch):
    monkeypatch.setattr(results, "_MIN_STREAMING_BYTES", 0)
    # Each job in this map references the partition that it fetched.
    retained_jobs = spark.sparkContext._jsc.sc().dagScheduler().activeQueryToJobs()
    previous_query_ids = set(retained_jobs)
    with circlenet.load(sample, spark=spark) as network:
        network.to("out.parquet").common_friends()
    wait_until(lambda: set(retained_jobs) <= previous_query_ids, timeout=10)


def test_suggest_broadcasts_large_graph_with_sparse_ids(spark):
    people = pl.int_range(70_000, eager=True) * 10**9
    ring = pl.DataFrame({"src": people, "dst": people.shift(1, fill_value=people[-1])})
    with circlenet.load(friends=ring, spark=spark) as network:
        assert to_frame(network.suggest()).equals(circlenet.load(friends=ring).suggest())


def test_open_session_reuses_session_on_second_thread(spark):
    def list_followers():
        with circlenet.load(follows=parse_edges("1>2"), engine="spark") as network:
            return get_rows(network.followers())

    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(list_followers).result() == [(2, None, 1), (1, None, 0)]


@pytest.mark.parametrize("zone", ["GMT+08:00", "+05:30", "PST"])
def test_timestamps_ignore_session_time_zone(spark, override_setting, write, zone):
    override_setting("spark.sql.session.timeZone", zone)
    times = "values (1, 2, 1700000000), (2, 1, 1600000000) as log(user, page, seconds)"
    activity = spark.sql(f"select user, page, timestamp_seconds(seconds) as time from {times}")
    with circlenet.load(activity=activity) as network:
        assert get_rows(network.inactive()) == [(2, None, datetime.fromtimestamp(1600000000, UTC))]
        network.to("parts/").inactive()
    assert "2,,2020-09-13T12:26:40Z" in "".join(
        file.read_text() for file in Path("parts").iterdir()
    )


def test_collected_graph_size_is_within_broadcast_estimate(spark, sample, monkeypatch):
    sizes = []
    unpack = results.unpack_block
    monkeypatch.setattr(
        results, "unpack_block", lambda block: sizes.append(len(block)) or unpack(block)
    )
    with (
        circlenet.load(sample, spark=spark) as network,
        network._dataset.open_query(None) as context,
    ):
        source = load_table_graph(context, "either")
        source.get_graph()
    assert (
        source.edge_count * 8 <= sum(sizes) <= source.estimate_broadcast_bytes(with_follows=False)
    )


def test_persisted_frame_fails_before_threads_share_it(spark, sample, monkeypatch):
    def fail_aggregation(by, aggregations, rows):
        if len(rows):
            raise MemoryError
        return aggregate_by_key(by, aggregations, rows)

    aggregate_by_key = block_operators.aggregate_by_key
    monkeypatch.setattr(block_operators, "aggregate_by_key", fail_aggregation)
    with (
        circlenet.load(sample, spark=spark) as network,
        pytest.raises(circlenet.CircleNetError, match="Python workers ran out of memory"),
    ):
        network.followers()


def test_translate_errors_handles_lost_jvm_without_exit_status(monkeypatch):
    monkeypatch.setattr(jvm, "wait_for_exit", lambda timeout: None)
    with (
        pytest.raises(circlenet.CircleNetError, match="refuses connections"),
        failures.translate_errors(),
    ):
        raise ConnectionRefusedError(111, "Connection refused")


def test_translate_errors_uses_exit_status_if_error_text_is_unavailable(monkeypatch):
    class Py4JJavaError(Exception):
        __module__ = "py4j.protocol"

        def __str__(self):
            raise ConnectionRefusedError(111, "Connection refused")

    monkeypatch.setattr(jvm, "is_context_stopped", lambda: True)
    monkeypatch.setattr(jvm, "wait_for_exit", lambda timeout: 52 if timeout else None)
    with (
        pytest.raises(circlenet.CircleNetError, match=r"^Spark ran out of memory"),
        translate_memory_errors(),  # nested as in `run_command`
        failures.translate_errors(),
    ):
        raise Py4JJavaError


def test_block_frame_raises_if_narwhals_lacks_expression_nodes():
    frame = blocks.BlockFrame(
        source=None, empty_block=pl.DataFrame({"a": [1]}).clear(), row_count=0
    )
    predicate = nw.col("a") > 0
    assert isinstance(frame.filter(predicate), blocks.BlockFrame)
    del predicate._nodes
    with pytest.raises(circlenet.CircleNetError, match="does not support Narwhals"):
        frame.filter(predicate)


def test_executor_with_other_polars_version_raises(spark, monkeypatch):
    executor_version = pl.__version__
    monkeypatch.setattr(pl, "__version__", "0.1.0")
    message = f"^An executor has Polars {executor_version}, and the driver has 0.1.0. Install"
    with (
        circlenet.load(follows=parse_edges("ann>bob"), spark=spark) as network,
        pytest.raises(circlenet.CircleNetError, match=message),
    ):
        network.followers()


def test_block_frame_sums_each_block_before_unpacking(spark, monkeypatch):
    monkeypatch.setattr(blocks, "TASK_ROW_COUNT", 8)
    frame = blocks.BlockFrame.from_polars(spark, pl.DataFrame({"a": [2**31 - 1] * 21}))
    totals = frame.select(nw.len(), total=nw.col("a").sum()).to_native()
    assert tuple(totals.first()) == (21, 21 * (2**31 - 1))
    assert not re.search(
        r"\ba#", totals._jdf.queryExecution().toString().partition("MapInArrow")[0]
    )
    assert tuple(frame.filter(nw.col("a") < 0).select(nw.len()).to_native().first()) == (0,)
