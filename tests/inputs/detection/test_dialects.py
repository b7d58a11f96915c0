"""Detection of dialects, containers and time encodings, mostly on one table in many forms."""

import gzip
import io
import sys
from datetime import UTC, date, datetime

import pandas as pd
import polars as pl
import pytest
from support.frames import get_messages, get_parsed_ids, get_rows
from xopen import xopen

import circlenet
from circlenet import DataError, UsageError

EDGES = [("1", "2"), ("1", "3"), ("2", "3")]
TABLE = pl.DataFrame({"dst": [2, 3, 3], "src": [1, 1, 2]})

EDGE_DIALECTS = {
    "semicolons": "1;2\n1;3\n2;3",
    "tabs and CRLF": "1\t2\r\n1\t3\r\n2\t3\r\n",
    "pipes": "Source|Target\n1|2\n1|3\n2|3\n",
    "runs of spaces": "  1    2\n1 \t3  \n2 3\n",
    "CR line endings": "src,dst\r1,2\r1,3\r2,3\r",
    "CR CR LF line endings": "src,dst\r\r\n1,2\r\r\n1,3\r\r\n2,3\r\r\n",
    "a BOM": "\ufeff1,2\n1,3\n2,3\n",
    "a BOM and a header": '\ufeff"from","to"\n1,2\n1,3\n2,3\n',
    "reordered columns": "when,TO ID,From_Id\nx,2,1\nx,3,1\nx,3,2\n",
    "the user is followed": "user_id,follower_id\n2,1\n3,1\n3,2\n",
    "the user follows": "id,user_id,following_id\n7,1,2\n8,1,3\n9,2,3\n",
    "a pandas index": ",src,dst\n0,1,2\n1,1,3\n2,2,3\n",
    "blank rows": "\n\nsrc,dst\n\n1,2\n,\n  \n1,3\n2,3\n\n\n",
    "comments": "# A graph\n#made today\n# From\tTo\n1\t2\n# more, later\n1\t3\n2\t3\n",
    "a commented header": "#source,target\n1,2\n1,3\n2,3\n",
    "percent comments": "% asym unweighted\n% 3 3 3\n1 2\n1 3\n2 3\n",
    "a title": "Follows export\nsrc,dst\n1,2\n1,3\n2,3\n",
    "a padded title": "Follows,\nExported by Ann, 2024-01-01\n,\nsrc,dst\n1,2\n1,3\n2,3\n",
    "a title and no header": "Who follows whom\n1 2\n1 3\n2 3\n",
    "spaces around values": "src , dst\n 1 , 2\n1,\t3\n2 ,3 \n",
    "quotes": '"src","dst"\n"1","2"\n"1", "3"\n "2" ,3\n',
    "sep=": "sep=;\nsrc;dst;note\n1;2;a,b,c\n1;3;a,b,c\n2;3;a,b,c\n",
    "trailing columns": "src,dst,,\n1,2,,\n1,3,,\n2,3\n",
    "trailing columns and no header": "1,2,,\n1,3,,\n2,3,,\n",
    "a trailing comma": "src,dst\n1,2,\n1,3,\n2,3,\n",
    "tabs and prose": "7\t1\t2\t5\tmet at work\n8\t1\t3\t5\tcousin\n9\t2\t3\t5\tan old flame\n",
    "spaces and quoted prose": '1 2 "old friend"\n1 3 cousin\n2 3 "a b c"\n',
    "weights": "1,2,0.5\n1,3,1\n2,3,2.5\n",
    "decimal commas": "1;2;0,5\n1;3;1,5\n2;3;2,5\n",
    "blank descriptions": "7,1,2,50,\n8,1,3,50,\n9,2,3,50,\n",
    "concatenated files": "src,dst\n1,2\nsrc,dst\n1,3\n2,3\n",
    "JSON Lines": '{"src": 1, "dst": "2"}\n\n{"dst": 3, "src": 1, "x": {}}\n{"src": 2, "dst": 3}',
}
LIST_DIALECTS = [
    "A : B C\nB : A\nD :\n",
    "A:B,C\nB:A\nD:\n",
    "A: B, C\nB: A\nD\n",
    "A -> B C\nB -> A\nD ->\n",
    "A\tB,C\r\nB\tA\r\nD\t\r\n",
    "A, B C\nB, A\nD,\n",
    "A B C\nB A\nD\n",
    "A B,C\nB A\nD\n",
    "A\tB\tC\nB\tA\nD\n",
    'user,friends\nA,"B,C"\nB,A\nD,\n',
    "user,friends\nA,\"['B', 'C']\"\nB,['A']\nD,[]\n",
    "# lists\nOur friend lists\n\nA : B  C \nB : A\n# no more\nD :",
    '{"id": "A", "friends": ["B", "C"]}\n{"id": "B", "friends": ["A"]}\n{"id": "D", "friends": []}',
]


@pytest.mark.parametrize("dialect", EDGE_DIALECTS)
def test_detection_parses_edges_in_each_dialect(read, write, dialect):
    assert get_parsed_ids(read(write("f.txt", EDGE_DIALECTS[dialect])), "follows") == EDGES


@pytest.mark.parametrize("dialect", EDGE_DIALECTS)
def test_list_detection_rejects_edge_dialects(write, dialect):
    assert (
        get_parsed_ids(circlenet.load(friends=write("f.txt", EDGE_DIALECTS[dialect])), "friends")
        == EDGES
    )


@pytest.mark.parametrize("text", LIST_DIALECTS)
def test_list_detection_parses_each_dialect(read, write, text):
    edges = get_parsed_ids(read(write("f.txt", text)), "friends")
    assert edges == [("A", "B"), ("A", "C"), ("B", "A"), ("D", "D")]


def test_list_detection_keeps_first_list_with_text_id(write):
    edges = get_parsed_ids(circlenet.load(write("f.txt", "bob: 1 2\n1: 2\n")), "friends")
    assert edges == [("1", "2"), ("bob", "1"), ("bob", "2")]


def test_list_detection_respects_separator_option(write):
    def parse_friends(text, **options):
        return get_parsed_ids(circlenet.load(write("f.txt", text), **options), "friends")

    assert parse_friends("Ann Lee~Bo\nCy~Di\n", separator="~") == [("Ann Lee", "Bo"), ("Cy", "Di")]
    assert parse_friends("A~B~C\n", separator="~", layout="lists") == [("A", "B"), ("A", "C")]
    assert parse_friends("A\tB,C\n", separator="tab") == [("A", "B"), ("A", "C")]


def test_list_detection_allows_spaces_in_ids(write):
    edges = get_parsed_ids(
        circlenet.load(write("f.txt", "Ann Lee: Bo Ray, Cy\nCy: Ann Lee\n")), "friends"
    )
    assert edges == [("Ann Lee", "Bo Ray"), ("Ann Lee", "Cy"), ("Cy", "Ann Lee")]


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("A B C\nB A C\nC A B\n", "--layout lists"),
        ("A,B,C\nA,C\nB,A\n", "--layout lists"),
        ("u:1,bob\nu:2,ann\n", "--layout"),
        ("user,bob\nann,cy\n", "--header"),
    ],
)
def test_ambiguous_friends_file_error_names_option(write, text, option):
    with pytest.raises(DataError, match=option):
        circlenet.load(write("f.txt", text)).common_friends()


def test_options_override_detection(write):
    def parse_follows(text, **options):
        return get_parsed_ids(circlenet.load(write("f.txt", text), **options), "follows")

    assert parse_follows("src,dst\n1,2\n", header="no") == [("1", "2"), ("src", "dst")]
    assert parse_follows("x,y\na,b\n", header={"follows": True}) == [("a", "b")]
    assert parse_follows("x,y\na,b\n", columns={"follower": "Y", "follows.followed": 1}) == [
        ("b", "a")
    ]
    assert parse_follows("a,1~b\n", separator="~") == [("a,1", "b")]
    assert parse_follows("'a,1',b\n", quote="'") == [("a,1", "b")]
    assert parse_follows("#a,#b\n", comments="no") == [("#a", "#b")]
    assert parse_follows("#a,#b\n1,2\n", comments="yes") == [("1", "2")]
    network = circlenet.load(write("f.txt", "A,B,C\nB,A,C\n"), layout="lists")
    assert ["".join(pair) for pair in get_parsed_ids(network, "friends")] == [
        "AB",
        "AC",
        "BA",
        "BC",
    ]


@pytest.mark.parametrize(
    "options",
    [{"separator": "ab"}, {"header": "maybe"}, {"header": "page=yes"}, {"columns": "who=1"},
     {"encoding": "klingon"}, {"time_unit": "weeks"}, {"layout": "rows"}, {"seperator": ","}],
)  # fmt: skip
def test_invalid_option_raises_usage_error(options):
    with pytest.raises(UsageError):
        circlenet.load(follows=TABLE, **options)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_non_utf8_file_requires_encoding_option(read, write, encoding):
    file = write("f.csv", "src\tdst\r\nzoë\t€\r\n".encode(encoding))
    with pytest.raises(DataError, match="--encoding"):
        get_parsed_ids(read(file), "follows")
    assert get_parsed_ids(read(file, encoding=encoding), "follows") == [("zoë", "€")]


@pytest.mark.parametrize("name", ["f.csv.gz", "f.zst", "f.parquet", "f [1].csv", "f 100%.csv"])
def test_load_reads_containers_and_special_file_names(read, write, name):
    if name.endswith("parquet"):
        TABLE.write_parquet(name)
    else:
        with xopen(name, "wb", threads=0) as file:
            file.write(TABLE.write_csv().encode())
    assert get_parsed_ids(read(name), "follows") == EDGES


def test_load_reads_globs_of_mixed_formats(read, write):
    write("in/a.csv", "1,2\n")
    write("in/b.csv", gzip.compress(b"dst;src\n3;1\n"))
    TABLE.tail(1).write_parquet("c.parquet")
    assert get_parsed_ids(read(follows=["in/*.csv", "c.parquet", "in/a.csv"]), "follows") == EDGES


@pytest.mark.parametrize("method", ["to_pandas", "to_arrow", "lazy", "clone"])
def test_load_reads_data_frames(read, method):
    assert get_parsed_ids(read(follows=getattr(TABLE, method)()), "follows") == EDGES


def test_load_converts_id_types_in_data_frames(read):
    mixed_ids = pd.DataFrame({"src": [1, "bob"], "dst": [2.0, 3.0]})
    assert get_parsed_ids(read(follows=mixed_ids), "follows") == [("1", "2"), ("bob", "3")]
    unsigned_ids = pl.DataFrame({"src": pl.Series([2**64 - 1], dtype=pl.UInt64), "dst": [-5]})
    assert get_parsed_ids(read(follows=unsigned_ids), "follows") == [(str(2**64 - 1), "-5")]
    with pytest.raises(DataError, match=r"row 2: .* a float"):
        get_parsed_ids(
            read(follows=pl.DataFrame({"src": [1.0, 2.0**60], "dst": [1, 2]})), "follows"
        )


def test_load_reads_standard_input(read, monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"1 2\n1 3\n2 3\n")))
    )
    network = read("-")
    assert get_parsed_ids(network, "follows") == EDGES
    assert "from standard input" in get_messages(network)


def test_discovery_matches_table_names_case_insensitively(write):
    write("net/USERS.tsv", "id\tname\n1\tAl\n2\tBo\n")
    write("net/Follows/part-0.csv", "1,2\n")
    write("net/follows.csv.bak", "2,1\n")
    assert get_rows(circlenet.load("net").followers()) == [(2, "Bo", 1), (1, "Al", 0)]
    write("net/follows.txt", "2,1\n")
    with pytest.raises(DataError, match="could each be the follows table"):
        circlenet.load("net").followers()


def test_discovery_suggests_option_if_no_table_name_matches(write):
    write("net/graph.txt", "1 2\n2 3\n")
    write("net/labels.txt", "1 7\n")
    with pytest.raises(DataError, match=r"(?s)--follows net/graph.txt\n.*graph.txt.*labels.txt"):
        circlenet.load("net").followers()


def test_second_page_column_is_nickname_or_region(write):
    follows = write("f.txt", "1 2\n")
    with_nicknames = circlenet.load(follows=follows, pages=write("a.txt", "1 Al\n2 Bo\n3 Cy\n"))
    assert get_rows(with_nicknames.followers())[0] == (2, "Bo", 1)
    with_regions = circlenet.load(follows=follows, pages=write("b.txt", "1 7\n2 7\n3 8\n"))
    assert get_rows(with_regions.one_way()) == [(1, None, 1)]


def parse_activity_times(read, write, *times, **options):
    lines = "".join(f'{index},0,"{time}"\n' for index, time in enumerate(times))
    network = read(write("a.csv", "user,page,time\n" + lines), **options)
    return [row[2] for row in get_rows(network.inactive(0, as_of="2100-01-01"))]


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-25T14:05:00", "2024-03-25 14:05", "2024-03-25T14:05:00.000Z", "2024/3/25 14:05:00",
        "2024-03-25T16:05:00+02:00", "2024-03-25 09:05:00 -0500", "2024-03-25 15:05:00+01",
        "2024-03-25 14:05:00 UTC", "25/03/2024 14:05", "3/25/2024 2:05 PM", "3/25/24 2:05:00 pm",
        "25.03.2024 14:05:00", "25-Mar-24 14:05", "25 March 2024 14:05", "Mar 25, 2024, 2:05 PM",
        "Mon, 25 Mar 2024 14:05:00 GMT", "Mon Mar 25 14:05:00 +0000 2024", " 2024-03-25t14:05:00z ",
    ],
)  # fmt: skip
def test_time_detection_parses_each_date_format(write, text):
    assert parse_activity_times(circlenet.load, write, text) == [
        datetime(2024, 3, 25, 14, 5, tzinfo=UTC)
    ]


def test_time_column_allows_mixed_date_formats(read, write):
    times = parse_activity_times(
        read, write, "2024-01-02", "2024-01-02T01:00:00+01:00", "2 Jan 2024 0:00"
    )
    assert times == [datetime(2024, 1, 2, tzinfo=UTC)] * 3


@pytest.mark.parametrize(
    "common_suffix", [".123+02:00", ".123456-0530", "+01", ".5+02:00", ".123456789Z"]
)
def test_time_column_allows_varying_precision_and_offset(write, common_suffix):
    suffixes = [common_suffix] * 20 + [
        ".123+03:00",
        ".12+02:00",
        ".123456-0500",
        "+02",
        ".1234567Z",
        "Z",
    ]
    times = [f"2024-03-25T14:05:{second:02}{suffix}" for second, suffix in enumerate(suffixes)]
    assert parse_activity_times(circlenet.load, write, *times) == list(
        map(datetime.fromisoformat, times)
    )


def test_day_month_order_is_detected_from_entire_file(read, write):
    ambiguous_dates = ["01/02/2024"] * 5000
    assert parse_activity_times(read, write, *ambiguous_dates, "13/02/2024")[0].date() == date(
        2024, 2, 1
    )
    with pytest.raises(
        DataError, match=r"(?s)cannot be told apart.*--time-format %d/%m/%Y.*--time-format %m/%d/%Y"
    ):
        parse_activity_times(read, write, *ambiguous_dates)
    assert parse_activity_times(read, write, "01/02/2024", time_format="%m/%d/%Y")[0].month == 1


@pytest.mark.parametrize(
    "times",
    [("1700000000", "1700000000", "1700000000000"), ("13/01/2024", "14/01/2024", "01/15/2024"),
     ("2024-01-01", "2024-01-01", "170000"), ("2024-01-01", "2024-01-01", "2024-02-30")],
)  # fmt: skip
def test_inconsistent_times_raise_data_error(write, times):
    with pytest.raises(DataError, match=r"line 4: the time .* is not like the others"):
        parse_activity_times(circlenet.load, write, *times)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_data_frame_times_are_converted_to_utc(read, zone):
    times = pl.Series([datetime(2024, 1, 1, 9)]).dt.replace_time_zone(zone).dt.cast_time_unit("ns")
    network = read(activity=pl.DataFrame({"user": [1], "page": [1], "time": times}))
    expected = datetime(2024, 1, 1, 0 if zone else 9, tzinfo=UTC)
    assert get_rows(network.inactive(as_of=date(2025, 1, 1))) == [(1, None, expected)]


def test_column_and_id_limits_raise_data_error(write, monkeypatch):
    with pytest.raises(DataError, match="10,001 columns, past the limit of 10,000"):
        circlenet.load(write("wide.csv", "1," * 10_000 + "1\n")).followers()
    monkeypatch.setattr("circlenet.engines.local.id_encoder.MAX_IDS", 2)
    with pytest.raises(DataError, match=r"at most 2 ids.*--engine spark"):
        circlenet.load(follows=TABLE).followers()
