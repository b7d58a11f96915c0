"""The options of `evaluate` that choose the scores and the hidden links."""

from dataclasses import dataclass
from typing import Any, get_args

from circlenet.errors import UsageError, require_at_least, require_choice
from circlenet.inputs.model.read_options import parse_text_list
from circlenet.inputs.model.times import TimeValue
from circlenet.options import Score, Split
from circlenet.paths import StoragePath


@dataclass(frozen=True, kw_only=True)
class SplitOptions:
    holdout: float
    seed: int
    split: Split | None
    split_at: TimeValue | None
    repeats: int
    # The user's tables.
    test: Any
    candidates: Any
    # That of --save-split.
    directory: StoragePath | None

    def __post_init__(self) -> None:
        require_at_least("--seed", self.seed, 0)
        require_at_least("--repeats", self.repeats, 1)
        require_at_least("--holdout", self.holdout, 0, integer_only=False)
        if not 0 < self.holdout < 1:
            raise UsageError(
                f"--holdout cannot be {self.holdout!r}. Give a fraction between 0 and 1."
            )
        if self.split is not None:
            require_choice("--split", self.split, get_args(Split))
        is_given = {
            "--repeats": self.repeats > 1,
            "--split time": self.split == "time",
            "--split random": self.split == "random",
            "--split-at": self.split_at is not None,
            "--test": self.test is not None,
            "--candidates": self.candidates is not None,
            "--save-split": self.directory is not None,
        }
        for option, others in (
            ("--repeats", ("--split time", "--split-at", "--test", "--candidates", "--save-split")),
            ("--split-at", ("--split random", "--test")),
        ):
            for other in others:
                if is_given[option] and is_given[other]:
                    raise UsageError(f"{option} cannot be given with {other}. Leave one out.")

    @property
    def with_times(self) -> bool | None:
        """Whether the times of links are required, or None if they are used where present."""
        if self.split == "time" or self.split_at is not None:
            return True
        return False if self.split == "random" or self.repeats > 1 else None

    @property
    def tables(self) -> dict[str, Any]:
        return {"test": self.test, "candidates": self.candidates}


def resolve_scores(score: object) -> tuple[str, ...]:
    """The scores that --score selects, with the baseline, in canonical order. Empty for all."""
    selected_scores = parse_text_list("--score", score)
    for name in selected_scores:
        require_choice("--score", name, get_args(Score))
    if not selected_scores:
        return ()
    return tuple(name for name in get_args(Score) if name in (*selected_scores, "popular"))
