"""Fast answers about a social network: `circlenet.load("data/").top_pages()`."""

from circlenet.errors import CircleNetError, DataError, UsageError

# These import Polars and NumPy, which `circlenet --help` must not wait for.
lazy from circlenet.api.friend_graph import FriendGraph, open_graph
lazy from circlenet.api.load import load
lazy from circlenet.api.network import Network
lazy from circlenet.synthetic.writer import generate
lazy from circlenet.tasks.tracing.classes import trace

__version__ = "0.8.0.dev0"
__all__ = [
    "CircleNetError",
    "DataError",
    "FriendGraph",
    "Network",
    "UsageError",
    "generate",
    "load",
    "open_graph",
    "trace",
]


def __dir__() -> list[str]:
    """List only the public API in `help` and in a notebook's completion."""
    return [*__all__, "__version__"]
