import time
from datetime import UTC, datetime

import polars as pl
import pytest
from support.frames import get_messages, get_rows, parse_edges, to_frame

import circlenet
from circlenet import DataError, UsageError


def create_pages(*ids, **columns):
    return pl.DataFrame({"id": ids, **columns})


def create_activity(*actions):
    return pl.DataFrame(actions, schema=["actor", "page", "time"], orient="row")


def test_followers_counts_distinct_others_unless_count_rows(load):
    network = load(pages=create_pages("a", "b", "z"), follows=parse_edges("a>b a>b b>b"))
    assert get_rows(network.followers()) == [("b", None, 1), ("a", None, 0), ("z", None, 0)]
    assert get_rows(network.followers(count_rows=True))[0] == ("b", None, 3)


def test_one_way_ignores_blank_regions(load):
    network = load(pages=create_pages("a", "b", region=["", " "]), follows=parse_edges("a>b"))
    assert get_rows(network.one_way()) == []


def test_hobbies_normalizes_unicode():
    network = circlenet.load(pages=create_pages(1, 2, 3, hobby=["Café", "cafe\u0301", "Café"]))
    assert get_rows(network.hobbies()) == [("Café", 3)]


def test_visits_to_unknown_id_are_logged(load):
    network = load(
        pages=create_pages(1, 2), activity=create_activity((1, 2, 0), (1, 9, 0), (2, 9, 0))
    )
    assert get_rows(network.top_pages()) == [(2, None, None, 1)]
    assert "1 id in activity has no page (9)" in get_messages(network)


def test_page_id_is_the_column_that_links_use(read):
    network = read(
        pages=create_pages(1, 902, 903, new_id=[1, 2, 3]), follows=parse_edges("1>2 2>3")
    )
    assert [(row[0], row[2]) for row in get_rows(network.followers())] == [(2, 1), (3, 1), (1, 0)]


def test_utc_offset_is_independent_of_system_time_zone(read, write, monkeypatch, request):
    request.addfinalizer(time.tzset)
    monkeypatch.setenv("TZ", "Pacific/Auckland")
    time.tzset()
    path = write(
        "log.csv", "user,page,time\na,b,2024-03-31T23:30:00-02:00\nb,a,2024-03-31T23:30:00\n"
    )
    result = to_frame(read(path).inactive(as_of="2024-06-30"))
    assert result.rows() == [("b", None, datetime(2024, 3, 31, 23, 30, tzinfo=UTC))]
    monkeypatch.undo()


@pytest.mark.parametrize("units_per_second", [1, 1000])
def test_inactive_converts_days_to_epoch_unit(read, units_per_second):
    now = 1_700_000_000
    times = [(now - days * 86400) * units_per_second for days in (0, 89, 90, 91)]
    network = read(
        activity=create_activity(*((actor, 0, time) for actor, time in enumerate(times)))
    )
    assert get_rows(network.inactive()) == [(3, None, times[3])]
    unit = "seconds" if units_per_second == 1 else "milliseconds"
    assert f"Times are epoch {unit}" in get_messages(network)
    assert f"no action since {times[2]}" in get_messages(network)


def test_date_bounds_filter_epoch_times():
    network = circlenet.load(activity=create_activity((1, 2, 1_704_067_199), (1, 3, 1_704_067_200)))
    assert network.top_pages(since="2024-01-01")["id"].to_list() == [3]
    assert network.top_pages(until=datetime(2024, 1, 1))["id"].to_list() == [2]
    with pytest.raises(UsageError, match="epoch seconds"):
        network.top_pages(since=2024)


def test_reports_have_expected_schemas(load, sample):
    network = load(sample)
    expected = {
        "hobbies": {"hobby": pl.String, "pages": pl.Int64},
        "top_pages": {
            "id": pl.Int64,
            "nickname": pl.String,
            "job_title": pl.String,
            "visits": pl.Int64,
        },
        "followers": {"id": pl.Int64, "nickname": pl.String, "followers": pl.Int64},
        "favorites": {"id": pl.Int64, "actions": pl.Int64, "distinct_pages": pl.Int64},
        "inactive": {"id": pl.Int64, "nickname": pl.String, "last_active": pl.Int64},
        "one_way": {"id": pl.Int64, "nickname": pl.String, "unreturned": pl.Int64},
    }
    for name, schema in expected.items():
        assert to_frame(getattr(network, name)()).schema == pl.Schema(schema), name


def test_ids_sort_numerically_then_by_code_point(load):
    ids = ["0", "9", "10", str(2**70), "-1", "007", "B", "a", "é"]
    assert (
        to_frame(load(pages=create_pages(*reversed(ids), hobby=["x"] * 9)).with_hobby("x"))[
            "id"
        ].to_list()
        == ids
    )


def test_one_way_warns_of_friendships_listed_once(load):
    network = load(follows=pl.DataFrame({"src": range(1000), "dst": range(1, 1001)}))
    network.one_way(anywhere=True)
    assert "--undirected" in get_messages(network)


def test_one_way_error_suggests_options_if_region_is_missing():
    with pytest.raises(DataError, match="--anywhere"):
        circlenet.load(follows=parse_edges("a>b")).one_way()
    with pytest.raises(DataError, match=r"no column team .* id, region"):
        circlenet.load(follows=parse_edges("a>b"), pages=create_pages("a", region=["x"])).one_way(
            same="team"
        )


def test_loaded_network_parses_each_file_once(write, tmp_path):
    write("net/pages.csv", "id,name,team\n1,Al,x\n2,Bo,x\n")
    write("net/follows.csv", "src,dst\n1,2\n")
    write("net/activity.csv", "user,page,action,time\n1,2,like,2024-01-01\n")
    network = circlenet.load("net")
    network.followers(), network.top_pages()
    (tmp_path / "net").rename(tmp_path / "gone")
    assert get_rows(network.one_way(same="team")) == [(1, "Al", 1)]
    assert get_rows(network.favorites(action="like", since="2024-01-01")) == [(1, 1, 1), (2, 0, 0)]
    assert get_rows(network.common_friends(links="either")) == [(1, 2, 0, [])]


def test_array_operators_are_correct_on_fast_paths():
    row_count = 1_200_000
    indexes = pl.int_range(row_count, eager=True)
    endpoints = {
        column: (indexes.hash(seed) % 3000).cast(pl.Int64)
        for seed, column in enumerate(["src", "dst"])
    }
    for id_stride in (1, 3_000_000_000_000_019):
        follows = pl.DataFrame(endpoints) * id_stride
        distinct = follows.filter(pl.col.src != pl.col.dst).unique()
        network = circlenet.load(follows=follows)
        counts = distinct.group_by("dst").len().sort("len", "dst", descending=[True, False])
        assert network.followers().drop("nickname").rows() == counts.rows()
        one_way = distinct.join(
            distinct, left_on=["src", "dst"], right_on=["dst", "src"], how="anti"
        )
        assert (
            network.one_way(anywhere=True, edges=True).rows() == one_way.sort("src", "dst").rows()
        )


def test_time_bounds_may_be_far_outside_activity_range(read, write):
    network = read(write("a.csv", "user,page,time\n1,2,1700000000\n"))
    assert get_rows(network.favorites(since="1800-01-01", until="2200-01-01")) == [
        (1, 1, 1),
        (2, 0, 0),
    ]
    assert get_rows(network.favorites(since="2200-01-01")) == [(1, 0, 0), (2, 0, 0)]
    assert get_rows(network.inactive(as_of="2200-01-01")) == [
        (1, None, 1700000000),
        (2, None, None),
    ]


def test_activity_needs_only_one_endpoint_if_pages_exist(read, write):
    pages = write("p.csv", "id,name\nann,A\nbo,B\n")
    header, logins = "user,page,time\n", "ann,,1700000000\n" * 20
    visits = write("a.csv", header + "ann,bo,1700000000\n" + logins + "\\N,bo,1700000000\n")
    with pytest.raises(DataError, match="line 23: an id is blank"):
        read(pages=pages, activity=visits, once=True).top_pages()
    network = read(pages=pages, activity=visits, once=True, skip_bad_rows=True)
    assert get_rows(network.top_pages()) == [("bo", "B", None, 1)]
    assert get_rows(network.inactive()) == [("bo", "B", None)]
    assert (
        get_rows(read(pages=pages, activity=write("b.csv", header + logins), once=True).top_pages())
        == []
    )


def test_people_metrics_are_null_without_their_table(on_engine, write):
    header = "id,nickname,followers,following,unreturned,visits,actions,last_active\n"
    write("follows.csv", "follower,followed\n1,2\n2,1\n1,3\n")
    assert on_engine("people follows.csv").out == f"{header}1,,1,2,1,,,\n2,,1,1,0,,,\n3,,1,0,0,,,\n"
    write("pages.csv", "id,name\n7,Al\n")
    assert on_engine("people pages.csv").out == f"{header}7,Al,,,,,,\n"
    write("activity.csv", "user,page,time\nbo,,2024-01-02\nbo,1,2024-01-01\n")
    assert on_engine("people --activity activity.csv --friends follows.csv").out == (
        f"{header}1,,,,,1,0,\n2,,,,,0,0,\n3,,,,,0,0,\nbo,,,,,0,2,2024-01-02T00:00:00Z\n"
    )


def test_top_pages_groups_by_any_column(on_engine, write):
    write(
        "d/pages.csv",
        "id,name,job,Plan.Tier,visits,=x\n1,A,j,Gold,1,a\n2,B,k,gold,1,a\n3,C,k,Gold,1,a\n4,D,k,10,1,a\n5,E,k,9,1,a\n6,F,k,,1,a\n",
    )
    write("d/activity.csv", "user,page\n" + "".join(f"1,{page}\n" for page in "12234566"))
    assert on_engine("top-pages d -n 2 --per plantier").out == (
        "Plan.Tier,id,nickname,job_title,visits\n9,5,E,k,1\n10,4,D,k,1\nGold,2,B,k,2\nGold,1,A,j,1\n"
    )
    expected_headers = {
        "job": "job_title,id,nickname,visits",
        "visits": "visits_value,id,",
        "6": "'=x,id,",
    }
    for column, expected_header in expected_headers.items():
        assert on_engine(f"top-pages d --per {column}").out.startswith(expected_header)
    assert "has no column tier" in on_engine("top-pages d --per tier").err
