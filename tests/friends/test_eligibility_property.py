"""On random graphs and policies, every way of computing suggestions returns the oracle's rows."""

import csv
import io
import random

import polars as pl
import pytest
from support.frames import to_frame
from support.friend_oracle import SCORES, FriendOracle, select_oracle_metrics
from support.random_graphs import RandomGraph

import circlenet

K = 4


class RandomPolicy:
    """A network in the directory `net`, with every kind of rule, and the oracle for it."""

    def __init__(self, seed, write):
        graph = RandomGraph(seed)
        rng = random.Random(seed)
        people = graph.people
        self.links = graph.links
        self.score = SCORES[seed % 4]

        def sample_pairs():
            return [tuple(rng.sample(people, 2)) for _ in range(len(people) // 2)]

        def sample_people():
            return set(rng.sample(people, len(people) // 8 + 1))

        def write_rows(name, header, rows):
            return write(name, pl.DataFrame(rows, header.split(), orient="row").write_csv())

        blocks, mutes, requests, pending, first_excluded, second_excluded = (
            sample_pairs() for _ in range(6)
        )
        closed, opted_out, private_lists, minors, bots, banned = (sample_people() for _ in range(6))
        write_rows(
            "net/users.csv",
            "id discoverable hide_collections age is_bot suspended_at",
            [
                (id, id not in opted_out, id in private_lists, 12 if id in minors else 30,
                 id in bots, "2024-01-01" if id in closed else None)
                for id in people
            ],
        )  # fmt: skip
        links = [(*pair, "accepted") for pair in graph.pairs]
        links += [(*pair, rng.choice(["pending", "blocked", "rejected"])) for pair in pending]
        write_rows("net/follows.csv", "follower followed status", rng.sample(links, len(links)))
        write_rows("net/blocks.csv", "blocker_id blocked_id", blocks)
        write_rows("net/user_mutes.csv", "user_id muted_user_id", mutes)
        write_rows("net/follow_requests.csv", "account_id target_account_id", requests)
        self.options = {
            "exclude": [
                write_rows("1.csv", "src dst", first_excluded),
                write_rows("2.csv", "src dst", second_excluded),
            ],
            "never": write_rows("banned.csv", "user_id", [(id,) for id in sorted(banned)]),
            "suggest_if": "age>=18",
            "via_if": "is_bot=false",
        }
        self.read_options = {
            "where": ["follows.status=accepted", "pages.suspended_at="],
            "id_case": "exact",
        }
        excluded = {*blocks, *mutes, *requests, *pending, *first_excluded, *second_excluded}
        self.excluded = excluded | {(b, a) for a, b in excluded}
        self.never = closed | opted_out | minors | banned
        self.never_via = closed | private_lists | bots
        open_pairs = [pair for pair in graph.pairs if closed.isdisjoint(pair)]
        self.oracle = FriendOracle(open_pairs, self.links, set(people) - closed)
        self.oracle_options = {"is_allowed": self.is_allowed, "never_via": self.never_via}

    def is_allowed(self, a, b):
        return (a, b) not in self.excluded and b not in self.never

    def check_rows(self, rows, fill):
        """`rows` have id, rank, suggested, score and via."""
        rows = [
            (str(a), int(rank), str(b), float(score), list(map(str, via)))
            for a, rank, b, score, via in rows
        ]
        assert all(
            self.is_allowed(a, b) and self.never_via.isdisjoint(via) for a, _, b, _, via in rows
        )
        assert rows == self.oracle.suggest(K, self.score, why=99, fill=fill, **self.oracle_options)
        assert rows or not fill

    def check_network(self, network, options, fills=(None, "popular")):
        for fill in fills:
            result = network.suggest(
                K, score=self.score, why=99, fill=fill, links=self.links, **options
            )
            self.check_rows(to_frame(result).rows(), fill)

    def check_evaluation(self, network, options):
        test_edges = self.oracle.sample_test_edges(0.4, 1)
        result = network.evaluate(K, holdout=0.4, links=self.links, **options)
        assert select_oracle_metrics(result) == self.oracle.evaluate(
            test_edges, K, **self.oracle_options
        )

    def check_lookups(self, graph):
        rows = [
            (id, rank, str(other), score)
            for id in self.oracle.people
            for rank, (other, score) in enumerate(graph.suggest(id, K, self.score), 1)
        ]
        assert rows == self.oracle.suggest(K, self.score, **self.oracle_options)

    def build_arguments(self):
        arguments = ["--links", self.links, "--id-case", "exact"]
        for name, values in (self.options | {"where": self.read_options["where"]}).items():
            for value in [values] if isinstance(values, str) else values:
                arguments += ["--" + name.replace("_", "-"), value]
        return arguments


def test_suggest_applies_policy_on_each_engine_and_plan(load, write):
    for seed in range(9) if load.engine == "local" else [5 if load.plan == "simple" else 4]:
        policy = RandomPolicy(seed, write)
        network = load("net", **policy.read_options)
        policy.check_network(network, policy.options, ["popular"])
        if load.engine == "local":
            policy.check_network(network, policy.options, [None])
            policy.check_evaluation(network, policy.options)


@pytest.mark.parametrize("seed", range(10, 13))
def test_suggest_applies_policy_on_large_tables(low_size_thresholds, write, seed):
    policy = RandomPolicy(seed, write)
    policy.check_network(circlenet.load("net", **policy.read_options), policy.options)


@pytest.mark.parametrize("seed", range(20, 29))
def test_cli_and_stored_copies_apply_policy(cli, write, seed):
    policy = RandomPolicy(seed, write)
    arguments = policy.build_arguments()
    options = ["-k", K, "--score", policy.score, "--why", 99, "--fill", "popular"]
    status, out, err = cli("suggest", "net", *arguments, *options)
    assert status == 0, err
    _, *rows = csv.reader(io.StringIO(out))
    policy.check_rows(
        [(*row[:4], next(csv.reader([row[4]], delimiter=" "))) for row in rows], "popular"
    )

    assert cli("convert", "net", *arguments[2:], "-o", "copy").status == 0
    policy.check_network(circlenet.load("copy", id_case="exact"), {})

    assert cli("index", "net", *arguments, "-o", "graph.arrow").status == 0
    policy.check_network(circlenet.load("graph.arrow"), {})
    policy.check_evaluation(circlenet.load("graph.arrow"), {})
    policy.check_lookups(circlenet.open_graph("graph.arrow"))
    network = circlenet.load("net", **policy.read_options)
    policy.check_lookups(network.graph(policy.links, **policy.options))
