"""--where, null values, actions with no page, times and --action."""

import operator
import random
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from support.examples import APP, create_database_writer, create_parquet_writer, write_files
from support.frames import get_messages, get_parsed_ids, get_rows, parse_edges

import circlenet
from circlenet import DataError, UsageError
from circlenet.inputs.parsing import streams
from circlenet.reports import reciprocity

OPERATORS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
VALUES = {
    "score": [-3, 2, 10, 2.5],
    "day": [date(2024, 1, 9), date(2024, 1, 10), date(2023, 12, 31)],
    "note": ["Red", "red", "blue", "a b"],
}


def test_where_agrees_with_python(read, write, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 200)
    for seed in range(60 if read.engine == "local" else 4):
        rng = random.Random(seed)
        table = [
            {"src": id, "dst": id + 1}
            | {column: rng.choice([*values, None]) for column, values in VALUES.items()}
            for id in range(1, 30)
        ]
        conditions = []
        for _ in range(rng.randint(1, 3)):
            column = rng.choice(list(VALUES))
            conditions.append((column, rng.choice(list(OPERATORS)), rng.choice(VALUES[column])))
        if seed % 3 == 0:
            conditions.append(("note", rng.choice(["=", "!="]), None))

        def evaluate_condition(row, column, operator_symbol, operand):
            value = row[column]
            if None in (value, operand):
                return operator_symbol in ("=", "!=") and (value is operand) == (
                    operator_symbol == "="
                )
            if column == "note":
                return OPERATORS[operator_symbol](value.lower(), operand.lower())
            return OPERATORS[operator_symbol](value, operand)

        def is_selected(row, conditions=conditions):
            # Equalities on one column are alternatives. Every other condition must be true.
            equalities = [
                [condition for condition in conditions if condition[:2] == (name, "=")]
                for name in VALUES
            ]
            inequalities = [[condition] for condition in conditions if condition[1] != "="]
            groups = [*filter(None, equalities), *inequalities]
            return all(
                any(evaluate_condition(row, *condition) for condition in group) for group in groups
            )

        frame = pl.DataFrame(table, schema_overrides={"score": pl.Float64})
        path = f"{seed}.{['csv', 'parquet', 'ndjson'][seed % 3]}"
        getattr(frame, f"write_{path.partition('.')[2]}")(path)
        where = [
            f"{column}{operator_symbol}{'' if value is None else value}"
            for column, operator_symbol, value in conditions
        ]
        network = read(path, where=where, all_rows=True)
        expected = sorted((str(row["src"]), str(row["dst"])) for row in table if is_selected(row))
        assert get_parsed_ids(network, "follows") == expected, (seed, where)
        assert f"--where left out {29 - len(expected)} of 29 rows" in get_messages(network)


def test_where_treats_incomparable_value_as_bad_row(read, write):
    with pytest.raises(DataError, match="line 3: n is 'many', and --where needs a number"):
        read(write("f.csv", "src,dst,n\n1,2,5\n1,3,many\n"), where="n>1").followers()


@pytest.mark.parametrize("where", ["status", "n>", "nothing=1"])
def test_where_rejects_invalid_condition(write, where):
    with pytest.raises(UsageError, match="--where"):
        circlenet.load(write("f.csv", "src,dst,n\n1,2,5\n"), where=where).followers()


def test_where_filters_application_database(load, write):
    write_files(write, {"app.db": create_database_writer(APP)})
    network = load("app.db", where=["status=accepted", "pages.is_bot=false"])
    assert get_rows(network.followers()) == [
        (2, "bo", 4),
        (1, "al", 1),
        (3, "cy", 1),
        (6, "ed", 1),
        (5, "new", 0),
    ]
    assert [row[0] for row in get_rows(network.inactive())] == [3, 6]
    assert get_rows(network.favorites()) == [(1, 1, 1), (2, 1, 0), (3, 2, 2), (5, 0, 0), (6, 0, 0)]
    assert get_rows(network.top_pages()) == [(2, "bo", None, 2), (1, "al", None, 1)]
    assert get_rows(network.one_way()) == [(5, "new", 1)]
    # 1 has a pending request to follow 3, and 6 has blocked 1.
    assert get_rows(network.suggest(for_=[1, 3])) == [(3, 1, 6, 1)]
    assert "Not suggesting 1 pair to each other, because of app.db, table blocks." in get_messages(
        network
    )
    assert network.check().filter(table="exclude").rows() == [
        ("exclude", "pairs not to suggest", 1, "app.db, table blocks")
    ]


@pytest.mark.parametrize("where", [["status=accepted"], ["status=accepted", "is_bot=0"]])
def test_convert_writes_only_selected_rows(read, write, where):
    write_files(write, {"app.db": create_database_writer(APP)})
    network = read("app.db", where=where)
    assert network.convert("quick")
    files = network.report("direct", html=False)
    assert circlenet.load("quick").report("converted", html=False) == files
    for name in files:
        assert Path("converted", name).read_text() == Path("direct", name).read_text(), name


def test_action_matches_word_prefix(read, write):
    write_files(write, {"app.db": create_database_writer(APP)})
    network = read("app.db")
    assert get_rows(network.top_pages(action="like")) == [(1, "al", None, 2)]
    assert "--action like matches: like, postLiked." in get_messages(network)
    assert get_rows(network.top_pages(action=["VIEW", "unlike", "poke"])) == [(2, "bo", None, 2)]
    assert "--action poke matches no action" in get_messages(network)


def test_actions_without_page_are_counted_for_every_id_type(read, write):
    for a, b in (("1", "2"), ("al", "bo"), ("1", "2.0")):
        text = f"user,page,time\n{a},,2024-01-01\n{a},{b},2024-01-02\n{a},\\N,2024-01-02\n"
        network = read(write("a.csv", text))
        assert [row[1:] for row in get_rows(network.favorites())] == [(3, 1), (0, 0)]
        assert [str(row[0]) for row in get_rows(network.top_pages())] == [b.removesuffix(".0")]


def test_null_markers_are_parsed_as_null(read, write):
    pages = write("p.csv", "id,name,hobby\nNULL,\\N,null\nNA,NULL,NA\n")
    assert get_rows(read(pages).with_hobby("na")) == [("NA", None, None)]
    assert get_rows(read(pages).hobbies()) == [("NA", 1)]
    with pytest.raises(DataError, match="line 3: an id is blank"):
        read(write("f.csv", "src,dst\n1,2\nNULL,2\n")).followers()


@pytest.mark.parametrize(("suffix", "is_damaged"), [("000", True), ("017", False)])
def test_long_ids_with_trailing_zeros_log_warning(write, suffix, is_damaged):
    network = circlenet.load(write("f.csv", f"123456789012345{suffix},223456789012345{suffix}\n"))
    network.followers()
    assert ("damaged by a spreadsheet" in get_messages(network)) == is_damaged


def test_time_unit_is_detected_per_part(read, write):
    start = datetime(2024, 1, 1, tzinfo=UTC)
    seconds = int(start.timestamp())
    times = [
        seconds,
        f"{seconds + 1}.5",
        (seconds + 2) * 1000,
        (seconds + 3) * 10**6,
        "2024-01-01 00:00:04",
    ]
    files = {
        f"activity/{index}.csv": f"user,page,time\n{index},0,{time}\n"
        for index, time in enumerate(times)
    }
    write_files(
        write,
        files | {"activity/5.parquet": create_parquet_writer(user=[5], page=[0], time=[start])},
    )
    offsets = [row[2] - start for row in get_rows(read(".").inactive(0, as_of="2025-01-01"))]
    assert offsets == [timedelta(seconds=offset) for offset in (0, 1.5, 2, 3, 4, 0)]


def test_report_skips_inactive_if_time_is_in_future(cli, write):
    write("d/activity.csv", "user,page,time\n1,2,2024-01-01\n\n2,1,2999-01-01\n")
    status, _, err = cli("report", "d", "-o", "out", "--no-html", "-q")
    assert (status, "--as-of" in err) == (0, True)
    assert (
        "Warning: Left out inactive. d/activity.csv, line 4: the time 2999-01-01 is in the future"
        in err
    )


def test_id_case_fold_applies_to_query_arguments():
    network = circlenet.load(friends=parse_edges("Al-BO bo-@Cy bo-di"), id_case="fold")
    assert get_rows(network.suggest(for_="@AL", exclude=[("DI", "al")])) == [("al", 1, "cy", 1)]


@pytest.mark.parametrize("text", ["src,dst", "follower_id,followee_id"])
def test_friend_query_resolves_unnamed_table_to_follows_by_name_or_header(write, text):
    network = circlenet.load(
        write("follows.csv" if "src" in text else "f.csv", f"{text}\n1,2\n2,1\n1,3\n")
    )
    assert get_rows(network.common_friends(counts_only=True)) == [(1, 2, 0)]


@pytest.mark.parametrize("method", ["followers", "above_average", "check"])
@pytest.mark.parametrize(("reciprocal_interval", "expects_warning"), [(400, True), (20, False)])
def test_low_reciprocity_logs_warning(
    read, monkeypatch, method, reciprocal_interval, expects_warning
):
    monkeypatch.setattr(reciprocity, "SAMPLE_ROWS", 5000)
    rng = random.Random(1)
    pairs = [(rng.randrange(10**5), rng.randrange(10**5)) for _ in range(40_000)]
    network = read(follows=pairs + [(b, a) for a, b in pairs[::reciprocal_interval]])
    getattr(network, method)()
    assert ("Under 1% of follows are returned" in get_messages(network)) == expects_warning


def test_html_report_warns_of_single_follower_and_undirected_suppresses_warning(write):
    circlenet.load(follows=[(0, id) for id in range(1, 6)]).report("out")
    assert "their followers seem to be missing" in Path("out/index.html").read_text()
    network = circlenet.load(follows=[(id, id + 1) for id in range(50)])
    network.followers(undirected=True)
    assert "returned" not in get_messages(network)


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [
        ("like", ["like", "postLiked"]),
        ("like_removed", ["like_removed"]),
        ("remove", ["like_removed", "removeLike"]),
        ("unlike", ["unliked"]),
        ("comment", ["comment"]),
        ("delete comment", ["DELETE_COMMENT"]),
    ],
)
def test_action_skips_actions_that_undo_it(write, prefix, expected):
    actions = "like postLiked like_removed removeLike unliked undo-like comment DELETE_COMMENT"
    rows = "".join(f"1,{action},{action}\n" for action in actions.split())
    network = circlenet.load(activity=write("log.csv", f"actor,page,action\n{rows}"))
    assert network.top_pages(action=prefix)["id"].to_list() == expected


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("src=007", ["007"]),
        ("src!=7", ["007", "Al", "al"]),
        ("src=al", ["al"]),
        ("team_id=01", ["007"]),
        ("team_id=1", ["7", "Al"]),
        ("code=9007199254740993", ["007"]),
        ("code=100000000000000000001", ["al"]),
        ("rank>9007199254740992", ["007", "al"]),
    ],
)
def test_where_compares_ids_and_integers_exactly(write, condition, expected):
    write(
        "f.csv",
        "src,dst,team_id,code,rank\n007,7,01,9007199254740993,9007199254740993\n"
        "7,007,1,9007199254740992,9007199254740992\nAl,7,1.0,n/a,0.5\n"
        "al,7,2,100000000000000000001,100000000000000000001\n",
    )
    network = circlenet.load("f.csv", where=condition, id_case="exact")
    assert [source for source, _ in get_parsed_ids(network, "follows")] == expected


@pytest.mark.parametrize(
    ("header", "types", "condition"),
    [
        (":START_ID,:END_ID,:TYPE\n", "FOLLOWS LIKES FOLLOWS_TOPIC", "follows.:TYPE=follows"),
        ("source,target,label\n", "friend_of blocked works_with", "follows.label=friend_of"),
        ("", "follows follower friend", "follows.3=follows"),
    ],
)
def test_links_among_other_types_need_where(write, header, types, condition):
    link_type, *other_types = types.split()
    rows = f"1,2,{link_type}\n2,1,{link_type}\n" * 2000
    write("f.csv", header + rows + "".join(f"1,3,{name}\n" for name in other_types))
    with pytest.raises(DataError, match=f"only live links count, give --where {condition}\n"):
        circlenet.load("f.csv").followers()
    assert circlenet.load("f.csv", where=condition).followers()["id"].to_list() == [1, 2]


@pytest.mark.parametrize(
    ("header", "warns"), [("follower_id,followed_id", False), ("source,target", True)]
)
def test_header_with_direction_gets_no_reciprocity_warning(write, header, warns):
    rows = "".join(f"{id},{id + 1}\n" for id in range(30))
    network = circlenet.load(write("f.csv", f"{header}\n{rows}"))
    network.followers()
    assert ("--undirected" in get_messages(network)) == warns
