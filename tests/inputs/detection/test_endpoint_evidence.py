"""Endpoints come from keys and names, then from values. In each file, Al follows Bo and Cy."""

import json
import random
import re
import shlex

import pytest
from support.examples import FOLLOWERS, PAIRS, create_database_writer, summarize_rows, write_files

import circlenet

ROWS = "".join(f"{a},{b}\n" for a, b in PAIRS)
REVERSED_ROWS = "".join(f"{b},{a}\n" for a, b in PAIRS)

# In each header, the first column follows the second.
DIRECTED_HEADERS = [
    "user_following_id,user_being_followed_id",
    "following_id,followed_id",
    "follower_id,following_id",
    "user_id,follow_id",
    "user_fk,user_follows_fk",
    "followed_by,user",
    "fan_id,user_id",
    "user,follower_of",
    "follow_from,follow_to",
    "from_employee,to_employee",
    "id_seguidor,id_seguido",
    "Quelle,Ziel",
    "name1,name2",
    "first_person,second_person",
]


def list_offers(err):
    return [shlex.split(text) for text in re.findall(r"(?m)^If .*, give (--.*[^.\n])$", err)]


def read_followers(cli, *arguments):
    status, out, err = cli("followers", *arguments)
    assert status == 0, err
    return summarize_rows(out, "id", "followers")


@pytest.mark.parametrize("header", DIRECTED_HEADERS)
def test_direction_comes_from_both_names_in_either_order(cli, write, header):
    assert read_followers(cli, write("f.csv", f"{header}\n{ROWS}")) == FOLLOWERS
    reversed_header = ",".join(reversed(header.split(",")))
    path = write("f.csv", f"{reversed_header}\n{REVERSED_ROWS}")
    assert read_followers(cli, path, "--header", "yes") == FOLLOWERS


@pytest.mark.parametrize(
    "header", ["user_id,author_id", "user_id,profile_id", "takip_eden_id,takip_edilen_id"]
)
def test_names_without_direction_offer_both_readings(cli, write, header):
    path = write("f.csv", f"{header}\n{ROWS}")
    status, _, err = cli("followers", path)
    assert status == 1
    results = {read_followers(cli, path, *offer) for offer in list_offers(err)}
    assert results == {FOLLOWERS, "al:2 bo:1 cy:0"}


def test_isolated_first_row_may_be_a_header(cli, write):
    path = write("f.csv", f"who,whom\n{ROWS}")
    assert list_offers(cli("followers", path).err)[0] == ["--header", "follows=yes"]
    assert read_followers(cli, path, "--header", "follows=yes") == FOLLOWERS


def test_prisma_relation_requires_direction(cli, write):
    script = """create table "_UserFollows"(A, B); create table "User"(id);
        insert into "User" values (1), (2); insert into "_UserFollows" values (1, 2);"""
    write_files(write, {"dev.db": create_database_writer(script)})
    status, _, err = cli("followers", "dev.db")
    assert (status, len(list_offers(err))) == (1, 2), err


def test_symmetric_links_need_no_direction(cli, write):
    path = write("f.csv", f"user_id,author_id\n{ROWS}{REVERSED_ROWS}")
    assert read_followers(cli, path) == "al:2 bo:2 cy:2"


@pytest.mark.parametrize(
    "text",
    [
        "follower_id,user_id,follower_user_id\n71,bo,al\n72,cy,al\n73,cy,bo\n",
        "rel_no,x,y\nr1,al,bo\nr2,al,cy\nr3,bo,cy\n",
        "follow_id,user_id,following_id\n1,al,bo\n2,al,cy\n3,bo,cy\n",
        "source,follower,followed\nweb,al,bo\napp,al,cy\nweb,bo,cy\n",
        "user_id,friend_id,requester_id\nal,bo,bo\nal,cy,al\nbo,cy,cy\n",
        'source,target,connections\nal,bo,"[sms]"\nal,cy,"[sms,call]"\nbo,cy,[]\n',
        "post_id,from,to\nal,al,bo\nbo,al,cy\ncy,bo,cy\n",
        "user_name,user_id,follower_name,follower_id\nBo,bo,Al,al\nCy,cy,Al,al\nCy,cy,Bo,bo\n",
    ],
)
def test_other_columns_do_not_displace_endpoints(cli, write, text):
    assert read_followers(cli, write("f.csv", text), "--header", "yes") == FOLLOWERS


def test_traffic_source_is_not_taken_for_the_follower(cli, write):
    path = write("f.csv", "source,user,friend\n" + "".join(f"web,{a},{b}\n" for a, b in PAIRS))
    (offer,) = list_offers(cli("followers", path).err)
    assert read_followers(cli, path, *offer) == FOLLOWERS


def test_column_order_never_changes_the_links(write):
    """A named column gets no role by position: every order gives the same links."""
    generator = random.Random(26)
    for trial in range(30):
        pairs = {tuple(generator.sample(range(1, 12), 2)) for _ in range(30)}
        names = generator.choice(DIRECTED_HEADERS).split(",")
        columns = {
            "id": range(1, len(pairs) + 1),
            names[0]: [a for a, _ in pairs],
            names[1]: [b for _, b in pairs],
            "weight": [generator.randint(1, 5) for _ in pairs],
            "created_at": ["2024-01-01"] * len(pairs),
        }
        order = generator.sample(list(columns), len(columns))
        rows = [order, *zip(*(columns[name] for name in order), strict=True)]
        path = write(f"f{trial}.csv", "".join(",".join(map(str, row)) + "\n" for row in rows))
        counts = dict(circlenet.load(path).followers().select("id", "followers").rows())
        expected = {id: sum(b == id for _, b in pairs) for pair in pairs for id in pair}
        assert counts == expected, order


def test_foreign_keys_choose_among_unknown_names(cli, write):
    script = """create table gente(id integer primary key, nome);
        create table grupos(id integer primary key);
        create table lacos(n integer primary key, grupo references grupos, x references gente,
          y references gente);
        insert into gente values (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd');
        insert into lacos values (1, 2, 1, 2), (2, 3, 1, 3), (3, 1, 2, 3);"""
    write_files(write, {"a.db": create_database_writer(script)})
    assert read_followers(cli, "a.db", "--follows", "lacos") == "3:2 2:1 1:0 4:0"


@pytest.mark.parametrize("name", ["app_following", "app_profile_following"])
def test_endpoints_that_refer_to_different_tables_need_a_join(cli, write, name):
    script = f"""create table app_user(id integer primary key);
        create table app_profile(id integer primary key, user_id references app_user);
        create table {name}(id integer primary key, follower_id references app_profile,
          user_id references app_user);
        insert into app_user values (1), (2), (3); insert into app_profile values (1, 3), (2, 1);
        insert into {name} values (1, 1, 2), (2, 2, 2);"""
    write_files(write, {"a.db": create_database_writer(script)})
    offers = list_offers(cli("followers", "a.db").err)
    results = [read_followers(cli, "a.db", *offer) for offer in offers]
    assert results == ["2:2 1:0 3:0", "1:1 3:1 2:0"]


def build_records(**lists):
    return [
        {"_id": f"key{index}", "userId": id, "name": id.upper(), "tags": ["x"]}
        | {name: members.get(id, []) for name, members in lists.items()}
        for index, id in enumerate(["al", "bo", "cy"])
    ]


FOLLOWING = {"al": ["bo", "cy"], "bo": ["cy"]}
FOLLOWER_LISTS = {"bo": ["al"], "cy": ["al", "bo"]}


@pytest.mark.parametrize(
    "lists",
    [
        {"following": FOLLOWING},
        {"followers": FOLLOWER_LISTS},
        {"followers": FOLLOWER_LISTS, "following": FOLLOWING},
        {"friends": {"al": ["cy"]}, "following": FOLLOWING},
    ],
)
def test_list_pairs_with_its_record_id(cli, write, lists):
    assert read_followers(cli, write("u.json", json.dumps(build_records(**lists)))) == FOLLOWERS


def test_formatted_counts_are_not_lists(cli, write):
    status, _, err = cli("followers", write("f.csv", 'username,followers\nal,"1,234"\nbo,2.5K\n'))
    assert (status, "holds counts" in err) == (1, True)
    path = write("f.csv", 'id,following\n101,"102,103"\n102,103\n103,\n')
    assert read_followers(cli, path) == "103:2 102:1 101:0"


def test_lists_that_disagree_offer_each(cli, write):
    path = write("u.json", json.dumps(build_records(followers={"bo": ["al"]}, following=FOLLOWING)))
    status, _, err = cli("followers", path)
    assert status == 1
    results = {read_followers(cli, path, *offer) for offer in list_offers(err)}
    assert results == {FOLLOWERS, "bo:1 al:0 cy:0"}


@pytest.mark.parametrize(
    "text",
    [
        "login,id,node_id\nal,71,MDQ1\nbo,93,MDQ2\ncy,15,MDQ3\n",
        "did,handle\ndid:1,al.example\ndid:2,bo.example\n",
        "login,name\nal,al\nbo,Bo Ray\ncy,Cy Young\n",
        "name,timestamp\nAl,1700000000\nBo,1700000001\n",
        "u1,Al\nu2,Bo\nu3,Cy\n",
    ],
)
def test_list_of_profiles_is_not_read_as_links(cli, write, text):
    status, out, err = cli(
        "followers", write("f.csv", text), "--header", "no" if "u1" in text else "yes"
    )
    assert (status, out, list_offers(err)) == (1, "", []), err
    assert "one person's list" in err


def test_sparse_edges_are_not_taken_for_profiles(cli, write):
    text = "".join(f"{id},{id + 1000}\n" for id in range(1, 100, 3))
    assert read_followers(cli, write("f.csv", text)).startswith("1001:1 1004:1")


def test_five_columns_with_a_final_time_are_not_the_circlenet_layout(cli, write):
    text = "".join(f"{id},{id % 2},{id % 5 + 10},{id % 3 + 10},2024-01-01\n" for id in range(1, 13))
    status, _, err = cli("followers", write("f.csv", text))
    assert (status, list_offers(err)[0]) == (
        1,
        ["--columns", "follows.follower=3,follows.followed=4"],
    )


@pytest.mark.parametrize(
    "text",
    [
        "user_id,post_id,created_at\n1,2,2024-01-01\n2,1,2024-01-02\n",
        "id,order_id,user_id,created_at\n1,2,1,2024-01-01\n2,1,2,2024-01-02\n",
        "user_id,target_id,target_type\n1,2,Post\n2,1,Post\n",
    ],
)
def test_ids_of_other_entities_are_never_the_page(cli, write, text):
    status, _, err = cli("top-pages", write("a.csv", text))
    assert (status, list_offers(err)) == (1, []), err


def test_time_of_an_edit_is_not_the_time_of_an_action(cli, write):
    path = write(
        "a.csv", "author_id,updated_at,written\n1,2025-01-01,2020-01-01\n2,2020-01-01,2025-01-01\n"
    )
    assert summarize_rows(cli("inactive", path).out, "id") == "1"


@pytest.mark.parametrize("header", ["sender,recipient", "user,friend", "name1,name2"])
def test_log_takes_the_names_of_a_link(cli, write, header):
    out = cli("top-pages", write("a.csv", f"{header}\n{ROWS}"), "--header", "yes").out
    assert summarize_rows(out, "id", "visits") == "cy:2 bo:1"
