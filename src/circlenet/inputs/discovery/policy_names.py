"""The names of the tables and of the pages columns that state who may be suggested to whom."""

import re
from typing import Literal, NamedTuple

from circlenet.inputs.formats.table_names import NAME_PREFIXES, split_stem, strip_suffixes
from circlenet.inputs.model.vocabulary import OTHER_ENTITIES, normalize_name

# The file in which `convert` stores the policy.
STORED_POLICY_FILE = "eligibility.parquet"

# These patterns match the words of a table's name. Spaces are optional, as Django omits them.
_PERSON = "(?:user|account|profile|member|person|people|friend|contact)s?"
_LINK = "(?:follow(?:er|ing)?|friend(?:ship)?|connection)"
_SUGGESTION = f"(?:{_LINK} ?)?(?:suggestion|recommendation)"
_REQUESTS = f"(?:pending ?)?{_LINK} ?(?:request|invite|invitation)s?|pending ?{_LINK}s?"
_EXCLUSIONS = (
    "(?:block(?:ed|ing)?|mut(?:e|ed|ing))s?(?: ?lists?)?"
    f"|(?:ignored?|black ?list(?:ed)?) ?{_PERSON}|{_PERSON} ?(?:ignores?|black ?list)"
    f"|(?:dismissed|hidden|removed|rejected|ignored) ?{_SUGGESTION}s?"
    f"|{_SUGGESTION} ?(?:dismissal|mute)s?"
)
_TABLE_PATTERN = (
    f"(?:(?P<qualifier>.+?) )??(?:{_PERSON} ?)?(?:(?P<requests>{_REQUESTS})|{_EXCLUSIONS})"
    f"(?: ?{_PERSON})?"
)
# Apps also block and mute these entities, as in domain_blocks.
_OTHER_ENTITIES = f"{OTHER_ENTITIES}|channel|email|username|url|page|text|code"

# These patterns match a column's name in the form that `normalize_name` returns.
_FEATURE = "(friend)?(suggestions?|recommendations?|discovery)"
_LISTS = "(collections|follows|followers|followings?|friends|network|connections)(lists?)?"
# The keys are the fields of PolicyColumn.
_COLUMN_PATTERNS: dict[tuple[Literal["never", "never_via"], bool], str] = {
    ("never", True): (
        "(is)?(discoverable|suggest[ai]ble|recommendable|explorable|findable|searchable)"
        f"|(allow|show|appear|include)(in)?{_FEATURE}"
    ),
    ("never", False): (
        "(is)?(undiscoverable|unlisted|hidden|silenced|shadowbanned|memorial(ized)?)(at)?"
        f"|movedto(account|user)?(id)?|(hide|hidden|exclude|opt(ed)?out)(from|of)?{_FEATURE}"
        f"|{_FEATURE}opt(ed)?out"
    ),
    ("never_via", True): f"(show|public){_LISTS}|{_LISTS}(public|visible|visibility)",
    ("never_via", False): f"(hides?|hidden|private)(my)?{_LISTS}|{_LISTS}(hidden|private)",
}


class ExclusionName(NamedTuple):
    """What the name of an exclusion table implies about it."""

    is_request_table: bool
    # The name has an unknown prefix, as in chat_blocks, so its columns must confirm it.
    is_uncertain: bool


class PolicyColumn(NamedTuple):
    rule: Literal["never", "never_via"]
    # True for a column such as discoverable, and false for one such as hide_collections.
    is_opt_in: bool


def match_exclusion_table(name: str) -> ExclusionName | None:
    """Match the name of a table of blocks, mutes, requests or dismissed suggestions."""
    match = re.fullmatch(_TABLE_PATTERN, " ".join(strip_suffixes(split_stem(name))))
    if not match:
        return None
    qualifiers = (match["qualifier"] or "").split()
    if qualifiers and re.fullmatch(f"({_OTHER_ENTITIES})s?", qualifiers[-1]):
        return None
    return ExclusionName(bool(match["requests"]), not NAME_PREFIXES.issuperset(qualifiers))


def match_policy_column(name: str) -> PolicyColumn | None:
    """Match the name of a pages column by which people opt out or hide their lists."""
    normalized_name = normalize_name(name.rpartition(".")[2])
    for (rule, is_opt_in), pattern in _COLUMN_PATTERNS.items():
        if re.fullmatch(pattern, normalized_name):
            return PolicyColumn(rule, is_opt_in)
    return None
