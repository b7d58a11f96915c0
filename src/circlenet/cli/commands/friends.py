"""The friend commands. Each option is an argument of the method of the same name."""

from functools import wraps
from typing import Any

from click import argument, option

from circlenet.cli.app import CommandFunction, register_command
from circlenet.cli.decorators import pass_network, pass_writing_network
from circlenet.cli.options import (
    build_choice,
    build_flag,
    combine_decorators,
    links,
    policy_options,
)
from circlenet.cli.project import is_source
from circlenet.options import (
    DEFAULT_HOLDOUT,
    DEFAULT_HOLDOUT_SEED,
    DEFAULT_SCORE,
    DEFAULT_SUGGESTION_COUNT,
    MAX_STEPS,
    Fill,
    Score,
)
lazy from circlenet.api.network import Network

HEADING = "Friends"

link_options = combine_decorators(
    links,
    build_flag("--known-only", "Drop links to ids that have no page."),
)
hub_options = combine_decorators(
    option(
        "--max-degree", type=int, help="Ignore paths through people with more friends than this."
    ),
    option(
        "--max-steps",
        default=MAX_STEPS,
        help="Refuse work of more steps than this. A step reads one entry of a friend list.",
    ),
)
names = build_flag("--names", "Add nicknames from the pages table.")
suggestion_count = option(
    "-k", default=DEFAULT_SUGGESTION_COUNT, help="How many suggestions for each person."
)
suggestion_options = combine_decorators(
    option("--for", "for_", multiple=True, metavar="ID", help="Only for this person. Repeatable."),
    option(
        "--same",
        metavar="COLUMN",
        help="Suggest only people with the same value in this pages column.",
    ),
    option(
        "--fill",
        type=build_choice(Fill),
        help="Top up to k suggestions with the people who have the most friends.",
    ),
    link_options,
    hub_options,
    policy_options,
)


@register_command(HEADING, "common-friends data/ --top 10 --names")
@build_flag("--all-pairs", "Every pair with a common friend, friends or not.")
@option("--pair", nargs=2, metavar="A B", help="Just these two people.")
@option("--pairs", metavar="FILE", help="Just the pairs in this file.")
@option("--top", type=int, help="Keep only this many pairs, those with the highest counts.")
@option("--min-count", default=0, help="Keep pairs with at least this many common friends.")
@build_flag("--counts-only", "Leave out the lists of common friends.")
@build_flag("--scores", "Add jaccard, adamic_adar and resource_allocation.")
@names
@link_options
@hub_options
@pass_writing_network
def common_friends(network: Network[None], **options: Any) -> None:
    """The friends that two people share."""
    network.common_friends(**options)


@register_command(HEADING, "suggest data/ -k 5 --for 42 --why 3")
@suggestion_count
@option(
    "--score",
    type=build_choice(Score),
    default=DEFAULT_SCORE,
    metavar="NAME",
    help="One of common, jaccard, adamic-adar and resource-allocation.",
)
@option("--why", default=0, help="Add via: up to this many friends who lead to each suggestion.")
@names
@suggestion_options
@pass_writing_network
def suggest(network: Network[None], for_: tuple[str, ...], **options: Any) -> None:
    """Whom each person should meet."""
    network.suggest(for_=None if for_ == () else for_, **options)


def _accept_id_without_data(function: CommandFunction) -> CommandFunction:
    """In `person --follows FILE ann`, take the only argument as the id, not as DATA."""

    @wraps(function)
    def wrapper(data: str | None, id: str | None, **arguments: Any) -> None:
        has_link_table = arguments["follows"] or arguments["friends"]
        if id is None and data and has_link_table and not (arguments["config"] or is_source(data)):
            data, id = None, data
        function(data=data, id=id, **arguments)

    return wrapper


@register_command(HEADING, "person data/ 42")
@link_options
@_accept_id_without_data
@pass_writing_network
@argument(
    "id",
    required=False,
    help="An id, or a unique nickname. By default: me, the owner of an Instagram or X export.",
)
def person(network: Network[None], **options: Any) -> None:
    """Whom one person follows, who follows them, and the friends they share."""
    network.person(**options)


@register_command(HEADING, "evaluate data/")
@suggestion_count
@option("--holdout", default=DEFAULT_HOLDOUT, help="The fraction of the links to hide.")
@option("--seed", default=DEFAULT_HOLDOUT_SEED, help="The seed for choosing the hidden links.")
@option(
    "--split-at", metavar="TIME", help="Hide the links made from this time on, not random ones."
)
@option(
    "--score",
    type=build_choice(Score),
    multiple=True,
    metavar="NAME",
    help="Compare only this score with popular. Repeatable.",
)
@suggestion_options
@pass_writing_network
def evaluate(network: Network[None], for_: tuple[str, ...], **options: Any) -> None:
    """Hide some links, and see which score of suggest finds the most."""
    network.evaluate(for_=None if for_ == () else for_, **options)


@register_command(HEADING, "index data/ -o friends.arrow")
@option("-o", "--output", required=True, metavar="FILE", help="The file to write.")
@link_options
@policy_options
@pass_network
def index(network: Network[None], output: str, **options: Any) -> None:
    """Save the friend graph and its policy, for an app and as DATA for these commands."""
    network.index(output, **options)
    network.notices.log_info(f"Wrote the friend graph to {output}")
