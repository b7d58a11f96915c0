"""Each rule of the eligibility policy, and the ways in which it fails closed."""

import shlex
import unicodedata
from pathlib import Path

import polars as pl
import pytest
from support.examples import (
    build_instagram_items,
    create_database_writer,
    create_workbook_writer,
    create_zip_writer,
    summarize_rows,
    write_files,
)
from support.frames import get_messages, get_rows

import circlenet
from circlenet import UsageError

# With no rule, 1 gets 3, 4 and 5, through 2.
FRIENDS = "user1,user2\n1,2\n2,3\n2,4\n2,5\n"
STORED_DIRECTORY = Path(__file__).parent.parent / "stored"


@pytest.fixture
def suggest(cli, write):
    """The people suggested to 1 from the directory `net`, or else the error."""
    write("net/friends.csv", FRIENDS)

    def run_command(options="", data="net"):
        status, out, err = cli("suggest", data, "--for", 1, *shlex.split(options))
        return err.rpartition("Error: ")[2] if status else summarize_rows(out, "suggested")

    return run_command


def extract_option(error, fragment):
    (line,) = (line for line in error.splitlines() if fragment in line)
    return line.rpartition("give ")[2]


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("blocks", "blocker_id,blocked_id"),
        ("user_blocks", "user_id,blocked_user_id"),
        ("BlockedUsers", "userId,blockedUserId"),
        ("blocks_20240101", "source,target"),
        ("muting", "muterId,muteeId"),
        ("ignored_users", "user_id,ignored_user_id"),
        ("follow_requests", "account_id,target_account_id"),
        ("friendship_friendshiprequest", "from_user_id,to_user_id"),
        ("dismissed_suggestions", "user_id,suggested_user_id"),
        ("follow_recommendation_mutes", "account_id,target_account_id"),
        ("myapp_block", "blocker,blocked"),
        ("blocklist", ""),
    ],
)
def test_exclusion_table_applies_in_both_directions(suggest, write, name, header):
    write(f"net/{name}.csv", f"{header}\n1,3\n4,1\n")
    assert suggest() == "5"
    assert suggest(f"--ignore {name}") == "3 4 5"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("domain_blocks", "id,domain\n1,x.example\n"),
        ("account_domain_blocks", "account_id,domain\n1,x.example\n"),
        ("conversation_mutes", "conversation_id,account_id\n3,1\n"),
        ("layout_blocks", "id,user_id,width\n3,1,4\n"),
        ("blocks", "blocker,blocked\n"),
        ("mutes", ""),
    ],
)
def test_exclusion_table_without_person_pairs_is_ignored(suggest, write, name, text):
    write(f"net/{name}.csv", text)
    assert suggest() == "3 4 5"


def test_exclusion_table_is_discovered_in_every_container(suggest, write):
    sheets = {"friends": [[1, 2], [2, 3], [2, 4]], "Blocks": [["blocker", "blocked"], [3, 1]]}
    script = """
        create table friends(a_id, b_id); insert into friends values (1, 2), (2, 3), (2, 4);
        create table blocks(id, account_id, target_account_id); insert into blocks values (4, 3, 1);
        create table mutes(id, reason, note);"""
    files = {
        "app.zip": create_zip_writer({"friends.csv": "1,2\n2,3\n2,4\n", "blocks.csv": "3,1\n"}),
        "app.xlsx": create_workbook_writer(**sheets),
        "app.db": create_database_writer(script),
    }
    write_files(write, files)
    for name in files:
        assert (suggest(data=name), suggest("--ignore blocks", name)) == ("4", "3 4"), name


def test_account_export_blocks_are_not_read_as_pairs(write):
    lists = {
        "followers_1.json": build_instagram_items("al", "bo"),
        "following.json": build_instagram_items("al", "bo"),
    }
    write_files(write, {f"export/{name}": items for name, items in lists.items()})
    write_files(
        write,
        {
            "export/blocked_profiles.json": {
                "relationships_blocked_users": build_instagram_items("cy")
            }
        },
    )
    assert get_rows(circlenet.load("export").suggest(for_="al")) == [("al", 1, "bo", 1)]


def test_accepted_request_is_not_excluded(suggest, write):
    write("net/friend_requests.csv", "sender,recipient,status\n1,3,accepted\n1,4,pending\n")
    assert suggest() == "3 5"


def test_exclude_and_never_are_repeatable(suggest, write):
    write("a.csv", "blocker,blocked\n1,3\n")
    write("b.csv", "id,x,y,z\n7,2,4,1\n")
    write("c.csv", "5\n")
    write("d.csv", "user_id\n4\n")
    assert suggest("--exclude a.csv --exclude b.csv --columns exclude.a=y,exclude.b=z") == "5"
    assert suggest("--never c.csv --never d.csv") == "3"
    network = circlenet.load("net")
    frames = [pl.DataFrame({"id": [3]}), Path("c.csv")]
    assert get_rows(network.suggest(for_=1, never=frames)) == [(1, 1, 4, 1)]
    assert get_rows(network.suggest(for_=1, exclude=["a.csv", [(1, 4)]])) == [(1, 1, 5, 1)]


@pytest.mark.parametrize(
    ("column", "values", "where", "expected"),
    [
        ("status", "accepted pending blocked removed", "status=accepted", [5]),
        ("status", "1 0 2 1", "status=1", []),
        ("relation", "friend declined colleague foe", "relation=friend", [4]),
        ("sign", "1 -1 0 -2", "sign>0", [4]),
        ("is_blocked", "false true false true", "is_blocked=false", []),
        ("accepted_at", "2024-01-01 NULL NULL NULL", "accepted_at!=", []),
        ("deleted_at", "NULL 2024-01-01 2024-01-01 2024-01-01", "deleted_at=", [3, 4, 5]),
    ],
)
def test_restricted_link_excludes_its_pair(write, column, values, where, expected):
    live_value, *other_values = values.split()
    lines = [f"{pair},{live_value}" for pair in FRIENDS.split()[1:]]
    lines += [f"{id},1,{value}" for id, value in enumerate(other_values, 3)]
    path = write("friends.csv", "\n".join([f"src,dst,{column}", *lines]))
    network = circlenet.load(path, where=where)
    assert [row[2] for row in get_rows(network.suggest(for_=1))] == expected


def test_blocked_row_applies_beyond_sample_and_under_other_condition(write):
    filler = "".join(f"{id},{id + 1},pal,2024\n" for id in range(10, 5000))
    text = f"src,dst,how,year\n1,2,pal,2024\n2,3,pal,2024\n2,4,pal,2024\n{filler}3,1,blocked,2020\n"
    network = circlenet.load(write("friends.csv", text), where="how=pal")
    assert get_rows(network.suggest(for_=1)) == [(1, 1, 4, 1)]
    network = circlenet.load(write("friends.csv", text.replace("how", "status")), where="year>2023")
    assert get_rows(network.suggest(for_=1)) == [(1, 1, 4, 1)]


def write_pages(write, column, values):
    lines = (f"{id},n{id},{value}" for id, value in enumerate(values.split(","), 1))
    write("net/users.csv", "\n".join([f"id,name,{column}", *lines]))


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("discoverable", "f,f,f,,t"),
        ("isExplorable", "0,0,0,0,1"),
        ("hide_from_suggestions", "yes,yes,yes,yes,"),
        ("silenced_at", ",,2024-01-01,2024-01-02,"),
        ("moved_to_account_id", ",,5,5,NULL"),
    ],
)
def test_opted_out_person_is_intermediate_node_and_gets_suggestions(suggest, write, column, values):
    write_pages(write, column, values)
    assert suggest() == suggest("--fill popular") == "5"


@pytest.mark.parametrize(
    ("column", "values"),
    [("hide_collections", ",true,,,"), ("friends_visibility", "public,private,all,all,all")],
)
def test_person_with_private_lists_is_not_intermediate_node(suggest, cli, write, column, values):
    write_pages(write, column, values)
    assert suggest() == ""
    status, out, err = cli("suggest", "net", "--for", 1, "--why", 3, "--fill", "popular", "-k", 1)
    assert (status, out) == (0, "id,rank,suggested,score,via\n1,1,3,0,\n")
    assert f"Not going through 1 person, because of {column} in net/users.csv." in err


def test_ambiguous_opt_in_needs_condition_that_cannot_override_opt_out(suggest, write):
    write_pages(write, "discoverable", "true,true,nearby,false,")
    assert "as in --suggest-if discoverable=nearby" in suggest()
    assert suggest("--suggest-if discoverable=nearby") == "3"
    assert suggest("--suggest-if discoverable!=x") == "3 5"


def test_conditions_require_matching_page(suggest, write):
    assert "--suggest-if needs the pages table" in suggest("--suggest-if age>1")
    write_pages(write, "age", "10,30,12,40")
    assert suggest("--suggest-if age>=18") == "4"
    assert suggest("--via-if pages.age<18") == ""
    assert suggest("--suggest-if age>=18 --suggest-if age<20") == ""
    assert "has no column height for --via-if" in suggest("--via-if height>1")
    assert "--suggest-if cannot be 'age'" in suggest("--suggest-if age")
    assert "cannot test the follows table" in suggest("--via-if follows.x=1")


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("deleted_at", ",,2024-01-01,2024-01-02,"),
        ("suspendedAt", "NULL,NULL,2024-01-01,2024-01-02,NULL"),
        ("is_banned", "0,0,1,1,0"),
        ("is_active", "true,true,false,false,"),
        ("status", "active,away,Deactivated,banned,active"),
    ],
)
def test_closed_accounts_fail_every_command_that_reads_pages(suggest, cli, write, column, values):
    write_pages(write, column, values)
    write("net/follows.csv", "follower,followed\n1,2\n")
    for command in ("followers", "common-friends", "people", "convert -o x", "index -o x.arrow"):
        status, out, err = cli(*command.split(), "net")
        assert (status, out, "may not be live accounts" in err) == (1, "", True), command
    assert suggest(extract_option(suggest(), "only live accounts")) == "5"
    assert suggest("--all-rows") == "3 4 5"


@pytest.mark.parametrize(
    ("column", "values"),
    [("deleted_posts", "0,3,0,1,0"), ("status", "1,2,1,2,2"), ("active", "0,12,40,1,0")],
)
def test_unrelated_column_does_not_mark_closed_accounts(suggest, write, column, values):
    write_pages(write, column, values)
    assert suggest() == "3 4 5"


def test_one_condition_covers_two_account_status_columns(suggest, write):
    write(
        "net/users.csv", "id,status,deleted_at\n1,ok,\n2,ok,\n3,deleted,2024-01-01\n4,ok,\n5,ok,\n"
    )
    assert suggest("--where pages.status=ok") == "4 5"


def test_policy_rejects_unreadable_pages_table(suggest, cli, write):
    write("net/users.csv", "id,discoverable\n1,1\n2,1\n3,0,oops\n4,1\n5,1\n")
    assert "line 4" in suggest()
    assert cli("index", "net", "-o", "g.arrow").status == 1
    assert suggest(extract_option(suggest(), "To go on without it")) == "3 4 5"
    assert suggest("--skip-bad-rows") == "4 5"


def test_ambiguous_exclusion_table_error_gives_valid_options(suggest, write):
    write("net/blocks.csv", "p,q,r\n1,3,1\n4,1,3\n")
    assert suggest(extract_option(suggest(), "the endpoints are p and q")) == "5"
    assert suggest(extract_option(suggest(), "because its name")) == "3 4 5"
    write("net/blocks.csv", "id,user_id\n1,4\n2,5\n")
    assert suggest(extract_option(suggest(), "people never to suggest")) == "3"
    assert suggest(extract_option(suggest(), "If it holds pairs")) == "3 5"


@pytest.mark.parametrize("text", ["ann,cy", "88,99", "1,cy"])
def test_exclusion_table_matching_no_id_is_rejected(suggest, write, text):
    write("x.csv", f"blocker,blocked\n{text}\n")
    assert "x.csv would exclude no one" in suggest("--exclude x.csv")
    write("net/mutes.csv", f"muter,muted\n{text}\n")
    assert "net/mutes.csv would exclude no one" in suggest()


def test_exclusion_table_may_list_only_filtered_people(suggest, write):
    write_pages(write, "is_bot", "0,0,1,1,0")
    write("net/blocks.csv", "blocker,blocked\n3,4\n")
    assert suggest("--where pages.is_bot=0") == "5"


def test_ignore_selects_other_table_and_rejects_unknown_name(suggest, write):
    write("net/pages.csv", "id,title\n1,Home\n")
    write_pages(write, "discoverable", "1,1,0,0,1")
    assert suggest("--ignore pages") == "5"
    with pytest.raises(UsageError, match="--ignore cannot be 'blox'"):
        circlenet.load("net", ignore="blox")


def test_loaded_network_detects_new_block(suggest, write):
    network = circlenet.load("net")
    assert len(network.graph().suggest(1)) == 3
    for text, expected in (("1,3\n", [4, 5]), ("1,3\n1,4\n", [5])):
        write("net/blocks.csv", text)
        assert network.suggest(for_=1)["suggested"].to_list() == expected
        assert [id for id, _ in network.graph().suggest(1)] == expected
    assert "Not suggesting 2 pairs to each other, because of net/blocks.csv." in get_messages(
        network
    )


def test_options_extend_policy_of_saved_graph(suggest, cli, write):
    write("net/blocks.csv", "1,3\n")
    write_pages(write, "deleted_at", ",,,,,2024-01-01")
    write("x.csv", "4,1\n")
    assert cli("index", "net", "--where", "pages.deleted_at=", "-o", "g.arrow").status == 0
    assert suggest("--exclude x.csv", "g.arrow") == "5"
    pages = "--pages net/users.csv --where pages.deleted_at="
    assert suggest(f"{pages} --suggest-if name!=n5", "g.arrow") == "4"
    assert "--where cannot change it" in suggest(f"{pages} --where pages.name!=n5", "g.arrow")
    assert cli("index", "g.arrow", "--exclude", "x.csv", "-o", "h.arrow").status == 0
    assert circlenet.open_graph("h.arrow").suggest(1) == [(5, 1)]


def test_convert_replaces_policy_unless_tables_are_kept(suggest, cli, write):
    write("net/blocks.csv", "1,3\n")
    write("users.csv", "id,discoverable\n1,1\n2,1\n3,1\n4,0\n5,1\n")
    assert cli("convert", "net", "-o", "copy").status == 0
    assert cli("convert", "--pages", "users.csv", "-o", "copy").status == 0
    assert suggest(data="copy") == "5"
    write("users.csv", "id\n1\n")
    assert (
        cli("convert", "net", "--pages", "users.csv", "--ignore", "blocks", "-o", "copy").status
        == 0
    )
    assert suggest(data="copy") == "3 4 5"


def test_ids_are_compared_in_nfc(read, write):
    composed, decomposed = (unicodedata.normalize(form, "josé") for form in ("NFC", "NFD"))
    write("friends.csv", f"src,dst\n{decomposed},bo\nbo,cy\nbo,di\nbo,ed\n{composed},ed\n")
    network = read("friends.csv")
    result = network.suggest(for_=decomposed, exclude=[(composed, "cy")])
    assert get_rows(result) == [(composed, 1, "di", 1)]
    assert network.graph().friends(decomposed) == ["bo", "ed"]


def test_version_1_graph_finds_ids_in_both_unicode_forms():
    """It links al to josé in both forms and to zoë in NFD, and zoë to bo."""
    path = STORED_DIRECTORY / "graph-1-forms.arrow"
    graph, network = circlenet.open_graph(path), circlenet.load(path)
    assert [len(graph.friends(id)) for id in graph.ids()] == [3, 1, 1, 1, 2]
    assert graph.friends("zo\u00eb") == ["al", "bo"]
    for ids in (graph.ids(), graph.ids() * 100):
        assert set(network.suggest(for_=ids)["id"]) == set(graph.ids())
    assert get_rows(network.suggest(for_="zo\u00eb", never=["jos\u00e9"])) == []


@pytest.mark.parametrize("id", ["=x", "'=x", "@a(b)", "-1|2", "'tis", "# x"])
@pytest.mark.parametrize("fixture", ["write", "low_size_thresholds"])
def test_output_ids_round_trip(request, write, fixture, id):
    request.getfixturevalue(fixture)
    friends = pl.DataFrame({"src": ["al", "bo", "bo"], "dst": ["bo", id, "cy"]})
    activity = pl.DataFrame({"user": ["al", "bo", "cy"], "time": [1_700_000_000] * 3})
    pages = pl.DataFrame({"id": ["al", "bo", "cy", id]})
    network = circlenet.load(friends=friends, activity=activity, pages=pages)
    network.to("dormant.csv").inactive()
    assert get_rows(network.suggest(for_="al", never="dormant.csv")) == [("al", 1, "cy", 1)]
