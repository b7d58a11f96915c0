"""--action: which values of the action column a prefix selects."""

import re

from circlenet.errors import MissingInputError
from circlenet.inputs.detection.activity_parts import get_part_action
from circlenet.inputs.model.vocabulary import normalize_name, split_words
from circlenet.tables.detected_table import DetectedTable
from circlenet.tables.encoded_table import EncodedTable

_MAX_LISTED_ACTIONS = 10
_MAX_ACTION_LENGTH = 40
# Words that negate the word after them, as in un-like.
_NEGATIONS = ("un", "dis", "not")
# Words by which an action undoes another, as in like_removed and deleteComment.
_UNDO_WORD = re.compile(
    r"(remov|delet|revok)(e[ds]?|ing|al|ion)|(destroy|retract|revert)(s|ed|ion)?"
    r"|cancel(s|l?ed|l?ation)?|undo(ne)?|withdraw(n|al)?|withdrew"
)


def matches_action(action: str, prefix: str) -> bool:
    """Whether a word of `action` begins with `prefix`, and `action` does not undo that.

    `like` matches "Post liked" and "postLiked", but not "un-like" or "like_removed". An action that
    undoes another matches only if `prefix` reaches the word that says so.
    """
    normalized_prefix = normalize_name(prefix)
    if not normalized_prefix:
        return prefix.strip() in action
    words = split_words(action)
    for start in range(len(words)):
        if not "".join(words[start:]).startswith(normalized_prefix):
            continue
        if start > 0 and words[start - 1] in _NEGATIONS:
            continue
        stop = start + 1
        while len("".join(words[start:stop])) < len(normalized_prefix):
            stop += 1
        if _has_undo_word(words[start:stop]) or not _has_undo_word(words):
            return True
    return False


def select_actions(table: EncodedTable, prefixes: list[str]) -> list[str]:
    """The distinct values of `action` that match one of `prefixes`."""

    def collect_actions(table: EncodedTable) -> list[str]:
        distinct_actions = table.rows.select("action").unique().drop_nulls()
        return sorted(table.engine.collect(distinct_actions)["action"].to_list())

    actions = table.get_or_compute("distinct actions", collect_actions)
    parts = table.source.nonempty_parts
    are_part_names = bool(parts) and all(
        "action" in part.schema.columns.implied_roles for part in parts
    )
    all_matches = []
    for prefix in prefixes:
        matches = [action for action in actions if matches_action(action, prefix)]
        if matches:
            table.messages.log_info(f"--action {prefix} matches: {_format_actions(matches)}.")
        elif are_part_names and not any(
            matches_action(get_part_action(part), prefix) for part in parts
        ):
            part_names = _format_actions(sorted(set(map(get_part_action, parts))))
            raise MissingInputError(
                f"{table.source.source_label}: found no action column, and --action {prefix}"
                f" matches none of the parts' names: {part_names}.\nIf there is such a column, give"
                " --columns activity.action=COLUMN, with a name or a position from 1."
            )
        else:
            table.messages.log_warning(
                f"--action {prefix} matches no action. There are: {_format_actions(actions)}."
            )
        all_matches += matches
    return all_matches


def matches_table_name(table: DetectedTable, prefixes: list[str]) -> bool:
    """Whether `table` has no actions but its name, which matches, so that every row is selected."""
    return all(
        "action" not in part.schema.columns.roles
        and any(matches_action(get_part_action(part), prefix) for prefix in prefixes)
        for part in table.nonempty_parts
    )


def _has_undo_word(words: list[str]) -> bool:
    return any(map(_UNDO_WORD.fullmatch, words))


def _format_actions(actions: list[str]) -> str:
    text = ", ".join(
        action.strip()[:_MAX_ACTION_LENGTH] for action in actions[:_MAX_LISTED_ACTIONS]
    )
    if len(actions) > _MAX_LISTED_ACTIONS:
        text += f" and {len(actions) - _MAX_LISTED_ACTIONS:,} more"
    return text or "none"
