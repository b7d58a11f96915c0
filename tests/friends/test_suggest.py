"""The options of `suggest`, and the commands `person` and `evaluate`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.examples import (
    APP,
    build_instagram_items,
    create_database_writer,
    create_zip_writer,
    write_files,
)
from support.frames import get_messages, get_rows, parse_edges, to_frame

import circlenet
from circlenet import DataError, UsageError

PAGES = "id,name\n1,Al\n2,Bo Li\n3,Cy\n4,Di\n5,Di\n9,New\n"
FOLLOWS = "follower,followed\n1,2\n2,1\n2,3\n3,2\n2,4\n4,2\n1,4\n5,1\n1,7\n7,1\n7,3\n3,7\n"


@pytest.fixture
def net(write):
    write("net/pages.csv", PAGES)
    write("net/follows.csv", FOLLOWS)
    return "net"


@pytest.mark.parametrize("links", ["either", "mutual", "following"])
def test_suggest_excludes_followed_people_with_friends_table(load, links):
    network = load(friends=parse_edges("a-m m-a m-x x-m m-y y-m"), follows=parse_edges("a>x z>a"))
    assert get_rows(network.suggest(for_=["a", "z"], links=links)) == [("a", 1, "y", 1)]


def test_suggest_fills_isolated_member_with_popular_people(load, net):
    network = load(net)
    assert get_rows(network.common_friends(pair=(9, 1))) == [(9, 1, 0, [])]
    assert get_rows(network.suggest(for_=[9, 1])) == [(1, 1, 3, 2)]
    assert "1 of 2 people got no suggestion. --fill popular" in get_messages(network)
    assert get_rows(network.suggest(2, for_=[9, 1], fill="popular", never=[2])) == [
        (1, 1, 3, 2), (1, 2, 5, 0), (9, 1, 1, 0), (9, 2, 3, 0),
    ]  # fmt: skip


def test_invalid_pages_table_fails_only_queries_that_need_it(net, write):
    write("net/pages.csv", PAGES + "10,too,many\n")
    network = circlenet.load(net)
    assert get_rows(network.common_friends(pair=(1, 3))) == [(1, 3, 2, [2, 7])]
    assert "Went on without the pages table. net/pages.csv, line 8" in get_messages(network)
    with pytest.raises(DataError, match="line 8"):
        network.common_friends(names=True)


def test_never_accepts_output_of_inactive(on_engine, net, write):
    write("net/activity.csv", "user,page,action,time\n1,2,view,1700000000\n4,2,view,1700000000\n")
    assert on_engine("inactive net -o quiet.csv").status == 0
    status, out, err = on_engine("suggest net --never quiet.csv --for 3 --why 1")
    # 2 is inactive, and still an intermediate node.
    assert (status, out) == (0, "id,rank,suggested,score,via\n3,1,1,2,2\n3,2,4,1,2\n"), err
    assert on_engine("suggest net --never quiet.csv --for 1").out == "id,rank,suggested,score\n"


@pytest.mark.parametrize(
    "text",
    [
        "3\n", "3", "id\n3\n", "user_id\r\n3\r\n\r\n", "3\n8\n3\n", "3,spam\n8,spam\n",
        "reason;Banned User ID\nspam;3\n", "# banned\n3\n", '{"id": 3}\n', "\ufeffID\n 3 \n",
        "Banned people\n\nid,since\n3,2024-01-01\n", ",user_id\n0,3\n",
    ],
)  # fmt: skip
def test_never_reads_common_id_file_layouts(cli, net, write, text):
    status, out, err = cli("suggest", net, "--for", 1, "--never", write("never.txt", text))
    assert (status, out) == (0, "id,rank,suggested,score\n"), err


def test_never_reports_ambiguous_id_column(cli, net, write):
    arguments = ["suggest", net, "--for", 1, "--never", write("bans.csv", "id,user_id\n1,3\n")]
    assert "If it is user_id, give --columns never.id=user_id" in cli(*arguments).err
    assert cli(*arguments, "--columns", "never.id=user_id").out == "id,rank,suggested,score\n"
    assert "x.csv would exclude no one" in cli(*arguments[:-1], write("x.csv", "name\nCy\n")).err


@pytest.mark.parametrize(
    "never",
    [[3], {3}, ("3",), 3, np.array([3]), pl.Series([3]), pd.Series([3]), pd.DataFrame({"id": [3]})],
)
def test_never_accepts_python_collections(net, never):
    network = circlenet.load(net)
    assert get_rows(network.suggest(for_=1, never=never)) == []
    assert get_rows(network.suggest(for_=1, never=[])) == [(1, 1, 3, 2)]


def test_never_detects_case_collision(read):
    with pytest.raises(DataError, match="--id-case fold"):
        read(friends=parse_edges("a-m m-x")).suggest(never=["X"])
    assert get_rows(read(friends=parse_edges("a-m m-x"), id_case="fold").suggest(never=["@X"])) == [
        ("x", 1, "a", 1)
    ]


def test_nickname_lists_stay_aligned_with_id_lists(on_engine, net):
    assert on_engine("suggest net --for 1 --why 2 --names").out.splitlines() == [
        "id,nickname,rank,suggested,suggested_nickname,score,via,via_nicknames",
        '1,Al,1,3,Cy,2,2 7,"""Bo Li"" """""',
    ]
    assert on_engine("common-friends net --pair 1 3 --names --format jsonl").out == (
        '{"a":"1","a_nickname":"Al","b":"3","b_nickname":"Cy","count":2,"common":["2","7"],'
        '"common_nicknames":["Bo Li",null]}\n'
    )


def test_pair_scores_match_manual_calculation(on_engine, net):
    # 1 and 3 share 2, who has three friends, and 7, who has two.
    assert on_engine("common-friends net --pair 1 3 --scores --counts-only").out == (
        "a,b,count,jaccard,adamic_adar,resource_allocation\n1,3,2,1,2.352934268,0.833333333\n"
    )


@pytest.mark.parametrize("arguments", ["net 1", "net Al", "net al", "--follows net/follows.csv 1"])
def test_person_lists_relations_by_id_or_nickname(cli, net, arguments):
    status, out, err = cli("person", *arguments.split())
    di, bo_li = ("Di", "Bo Li") if arguments.startswith("net") else ("", "")
    assert (status, out.splitlines()) == (0, [
        "other,nickname,relation,common",
        f"4,{di},following,1", f"5,{di},follower,0",
        f"2,{bo_li},mutual,0", "7,,mutual,0",
    ]), err  # fmt: skip
    assert "has 3 followers and 2 friends, and follows 3, of whom 1 does not follow back." in err


def test_person_rejects_ambiguous_or_unknown_nickname(read, net):
    network = read(net)
    with pytest.raises(DataError, match=r"2 people have the nickname 'Di'. Give an id: 4, 5\."):
        network.person("Di")
    with pytest.raises(DataError, match="No one has the id or the nickname 'Ed'"):
        network.person("Ed")
    with pytest.raises(UsageError, match="Give the id or the nickname"):
        network.person()
    assert to_frame(network.person("New")).schema == to_frame(network.person(1)).schema


def test_person_defaults_to_account_owner(cli, write):
    lists = {
        "followers_1.json": build_instagram_items("al", "cy"),
        "following.json": build_instagram_items("al", "bo"),
    }
    write_files(write, {"instagram.zip": create_zip_writer(lists)})
    assert cli("person", "instagram.zip").out.split() == [
        "other,nickname,relation,common", "bo,,following,0", "cy,,follower,0", "al,,mutual,0",
    ]  # fmt: skip


def test_person_reports_undirected_friendships_as_mutual(read):
    network = read(friends=parse_edges("a-b c-a b-c"))
    assert get_rows(network.person("a")) == [("b", None, "mutual", 1), ("c", None, "mutual", 1)]
    with_follows = read(friends=parse_edges("a-b c-a b-c"), follows=parse_edges("a>c d>a"))
    assert [(other, relation) for other, _, relation, _ in get_rows(with_follows.person("a"))] == [
        ("c", "following"), ("d", "follower"), ("b", "mutual"),
    ]  # fmt: skip


def test_index_applies_where_to_database(cli, write):
    write_files(write, {"app.db": create_database_writer(APP)})
    where_options = ["--where", "follows.status=accepted"]
    assert cli("index", "app.db", *where_options, "-o", "g.arrow").status == 0
    expected = cli("suggest", "app.db", *where_options, "--names").out
    assert cli("suggest", "g.arrow", "--names").out == expected
    assert len(expected.splitlines()) > 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--holdout 1", "between 0 and 1"),
        ("--holdout 0.0000001", "No link was hidden"),
        ("--split-at 2024-01-01", "found no time column"),
        ("--seed -1", "--seed cannot be -1"),
    ],
)
def test_evaluate_rejects_invalid_split(cli, net, options, message):
    status, out, err = cli("evaluate", net, *options.split())
    assert (bool(status), out, message in err) == (True, "", True), err


def test_evaluate_holds_out_requested_fraction_by_seed(sample):
    network = circlenet.load(sample)
    edge_count = network.graph().to_scipy().nnz

    def count_test_edges(seed):
        network.notices.said.clear()
        assert network.evaluate(split="random", seed=seed, score="jaccard")["score"].n_unique() == 2
        return int(get_messages(network).split("Looked for ")[1].split()[0].replace(",", ""))

    counts = [count_test_edges(seed) for seed in (1, 2, 1)]
    assert counts[0] == counts[2] != counts[1]
    assert all(abs(count / edge_count - 0.1) < 0.015 for count in counts)
