"""The choices and defaults of options, shared by the library and the command's help."""

from pathlib import Path
from typing import Final, Literal, Self

# These are plain aliases, since `get_args` returns nothing for one that `type` declares.
EngineName = Literal["local", "spark"]
PlanName = Literal["optimized", "simple"]
Format = Literal["table", "csv", "tsv", "json", "jsonl", "parquet"]
RankMetric = Literal["visits", "visitors"]
Period = Literal["hour", "day", "week", "month", "year"]
LinkRule = Literal["either", "mutual", "following"]
Score = Literal["common", "jaccard", "adamic-adar", "resource-allocation"]
Fill = Literal["popular"]
IdCase = Literal["exact", "fold"]
Shape = Literal["social", "celebrity", "uniform"]
DataFormat = Literal["csv", "parquet"]

DEFAULT_PLAN: Final = "optimized"
DEFAULT_PAGE_COUNT = 10
DEFAULT_RANK_METRIC: Final = "visits"
DEFAULT_INACTIVE_DAYS = 90
DEFAULT_SUGGESTION_COUNT = 10
DEFAULT_SCORE: Final = "common"
DEFAULT_HOLDOUT = 0.1
DEFAULT_HOLDOUT_SEED = 1
MAX_STEPS = 2 * 10**11
PROJECT_FILE_NAME = "circlenet.toml"


class TableArgument(str):
    """A path or a table's name from the command line. In a list for `never`, a str is an id."""

    def __fspath__(self) -> str:
        return str(self)


class ProjectPath(TableArgument):
    """A table or an output in a project file. If it is a relative path, `directory` is its base."""

    directory: Path

    def __new__(cls, text: str, directory: Path = Path()) -> Self:
        path = super().__new__(cls, text)
        path.directory = directory
        return path
