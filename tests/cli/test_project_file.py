import os
from pathlib import Path

import click
import pytest
from support.app_database import APP_SQL, run_sqlite

import circlenet
from circlenet import UsageError
from circlenet.api.load import open_project
from circlenet.cli.runner import app

FOLLOWERS_CSV = "id,nickname,followers\n2,bo,2\n1,al,1\n3,cy,0\n"
DATA_COMMANDS = [
    name
    for name, command in app.commands.items()
    if any(option.name == "config" for option in command.params) and name != "init"
]


@pytest.fixture
def network_files(write):
    write("net/pages.csv", "id,name,is_bot,region\n1,al,0,x\n2,bo,0,x\n3,cy,0,y\n4,di,1,y\n")
    write("net/follows.csv", "follower,followed\n1,2\n2,1\n3,2\n4,3\n")
    write("circlenet.toml", 'data = "net"\nwhere = ["pages.is_bot=0"]\n')


def test_command_reads_default_file_only_without_data(cli, network_files):
    status, out, err = cli("followers")
    assert (status, out) == (0, FOLLOWERS_CSV)
    assert err.startswith("Using the options in circlenet.toml.\n")
    assert "4,di" in cli("followers", "net").out
    assert cli("followers", "net", "--config", "circlenet.toml").out == FOLLOWERS_CSV
    assert circlenet.load().followers().write_csv() == FOLLOWERS_CSV
    assert len(circlenet.load(follows=[(7, 8)]).followers()) == 2


def test_later_positional_arguments_need_no_data(cli, network_files):
    assert cli("person", "cy").out == "other,nickname,relation,common\n2,bo,following,0\n"
    assert "4,di" in cli("person", "net", "cy").out
    assert cli("compare", "followers").out.count("\nfollowers,") == 2
    assert cli("compare", "followers", "one-way").out.count("\n") == 5


def test_grade_and_trace_need_no_data(cli, write, sample):
    write("circlenet.toml", f"data = '{sample}'")
    write("a.csv", cli("hobbies").out)
    write("b/part-r-00000", "chess\t1\n")
    for submissions in (["a.csv"], ["b", "a.csv"]):
        expected = cli("grade", "TaskA", sample, *submissions).out
        assert "a.csv,pass" in expected
        assert cli("grade", "TaskA", *submissions).out == expected
    assert cli("trace", "TaskBSimple").out == cli("trace", "TaskBSimple", sample).out != ""


def test_command_line_wins_and_other_conditions_remain(cli, write, network_files):
    assert cli("followers", "--where", "pages.is_bot=1").out == "id,nickname,followers\n4,di,0\n"
    assert cli("followers", "--where", "pages.region=y").out == "id,nickname,followers\n3,cy,0\n"
    write("circlenet.toml", 'data = "net"\ncolumns.follows = {follower = 2, followed = 1}\n')
    assert cli("followers", "--columns", "pages.nickname=region").out == (
        "id,nickname,followers\n1,x,1\n2,x,1\n3,y,1\n4,y,1\n"
    )


def test_command_tables_apply_to_commands_and_methods(cli, write, network_files):
    write(
        "circlenet.toml",
        """data = "net"
        undirected = true
        [one-way]
        undirected = false
        anywhere = true
        [followers]
        undirected = false
        where = ["pages.is_bot=0"]
        [report]
        output = "out"
        no-html = true
        [with-hobby]
        hobby = "x"
        columns = "pages.hobby=region"
        """,
    )
    network = circlenet.load(config="circlenet.toml")
    assert cli("followers").out == network.followers().write_csv() == FOLLOWERS_CSV
    assert network.followers(undirected=True)["followers"].to_list() == [2, 1, 1]
    assert cli("one-way").out == network.one_way().write_csv() == (
        "id,nickname,unreturned\n3,cy,1\n4,di,1\n"
    )  # fmt: skip
    assert network.above_average()["id"].to_list() == [2, 3]
    assert cli("with-hobby").out == "id,nickname,job_title\n1,al,\n2,bo,\n"
    assert network.with_hobby("y")["id"].to_list() == [3, 4]
    assert cli("report").status == 0
    assert "index.html" not in network.report()
    assert Path("out/followers.csv").exists()
    assert not Path("out/index.html").exists()


def test_policy_options_add_to_those_of_the_file(cli, write):
    write("friends.txt", "0 1\n0 2\n0 3\n0 4\n0 5\n")
    write("first.csv", "x,y\n1,2\n")
    write("gone.csv", "id\n3\n")
    write(
        "circlenet.toml",
        """data = "friends.txt"
        exclude = "first.csv"
        columns = ["exclude.a=x,exclude.b=y"]
        header = ["exclude=yes"]
        [suggest]
        never = "gone.csv"
        for = 1
        """,
    )
    assert cli("suggest", "--never", write("more.csv", "id\n4\n")).out.splitlines()[1:] == [
        "1,1,5,1"
    ]
    network = circlenet.load()
    assert network.suggest(never=[5])["suggested"].to_list() == [4]
    assert network.suggest(for_=2, never="more.csv")["suggested"].to_list() == [5]
    assert cli("common-friends").status == 0


def test_relative_paths_start_at_the_file(cli, write, network_files, monkeypatch):
    write(
        "settings/app.toml",
        'data = "../net"\nfollows = "follows.csv"\nwhere = "pages.is_bot=0"\n'
        '[followers]\noutput = "out.csv"\n',
    )
    write("follows.csv", "follower,followed\n3,1\n")
    assert cli("followers", "--config", "settings/app.toml").status == 0
    assert Path("settings/out.csv").read_text() == FOLLOWERS_CSV
    assert cli("followers", "--config", "settings/app.toml", "-o", "-").out == FOLLOWERS_CSV
    network = circlenet.load(config=Path("settings/app.toml"))
    monkeypatch.chdir("net")
    assert network.followers().write_csv() == FOLLOWERS_CSV


def test_output_on_the_command_line_replaces_the_table(cli, write):
    run_sqlite("app.db", APP_SQL)
    write(
        "circlenet.toml",
        'data = "app.db"\nall-rows = true\n[followers]\noutput = "app.db"\ntable = "counts"\n',
    )
    assert cli("followers", "-o", "counts.csv").status == 0
    assert run_sqlite("app.db", "select name from sqlite_master where name = 'counts'") == ""
    assert cli("followers").status == 0
    assert run_sqlite("app.db", "select count(*) from counts") == "6"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pagse = 'x'", "bad.toml: pagse is an unknown key. Did you mean pages?"),
        ("[sugest]", "bad.toml: sugest is an unknown key. Did you mean suggest?"),
        ("[suggest]\ndays = 3", "bad.toml: days in [suggest] is an unknown key."),
        ("once = true", "bad.toml: once is an unknown key."),
        ("[suggest]\nk = '3'", "bad.toml: k in [suggest] must be an integer."),
        ("[suggest]\nk = true", "bad.toml: k in [suggest] must be an integer."),
        ("all_rows = 'no'", "bad.toml: all_rows must be true or false."),
        ("pages = [1]", "bad.toml: pages must be a string, or an array."),
        ("links = 'both'", 'bad.toml: links must be "either", or "mutual", or "following".'),
        ("where = ['x']", "bad.toml: where: --where cannot be 'x'."),
        ("all_rows = true\nall-rows = false", "bad.toml: all-rows is given twice"),
        ("data = net", "bad.toml is not valid TOML: Invalid value (at line 1, column 8)."),
        (b"data = '\xe9'", "bad.toml is not UTF-8"),
    ],
)
def test_invalid_file_is_an_error_that_names_the_key(cli, write, text, message):
    status, out, err = cli("followers", "--config", write("bad.toml", text))
    assert (status, out) == (2, "")
    assert message in err
    with pytest.raises(UsageError) as raised:
        circlenet.load(config="bad.toml")
    assert message in str(raised.value)
    assert cli("followers", "--config", "bad.toml", "--help").status == 0


def test_file_may_have_a_byte_order_mark_and_must_exist(cli, write, network_files):
    write("bom.toml", "\ufeffdata = 'net'\r\nwhere = 'pages.is_bot=0'\r\n")
    assert cli("followers", "--config", "bom.toml").out == FOLLOWERS_CSV
    os.remove("bom.toml")
    assert "bom.toml does not exist" in cli("followers", "--config", "bom.toml").err


@pytest.mark.parametrize("name", DATA_COMMANDS)
def test_each_option_is_a_key(name, write):
    keys = open_project(write("empty.toml", "")).keys
    parameters = app.commands[name].params
    options = {option.name for option in parameters if isinstance(option, click.Option)}
    arguments = {option.name for option in parameters} - options
    command_keys = {*keys.load_keys, *keys.command_keys[name.replace("-", "_")]}
    assert options - {"config"} == command_keys - arguments
