"""The text of a project file: settings, and alternatives as lines to uncomment.

Prose starts with ##, so that it stays a comment when an editor uncomments a range of lines.
"""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from circlenet.errors import require_text
from circlenet.inputs.model.ambiguity import Ambiguity
from circlenet.inputs.model.read_options import ReadKeywords
from circlenet.inputs.model.table_schemas import NETWORK_TABLES
from circlenet.messages import CONTROL_CODES, sanitize_text

# A flag, one value, or the values of a repeatable option.
type Value = bool | str | list[str]

_LINE_WIDTH = 100
_UNPRINTABLE = f"{CONTROL_CODES}|[\u2028\u2029]"


def format_comment(text: str, indent: str = "") -> list[str]:
    text = re.sub(_UNPRINTABLE, " ", sanitize_text(text))
    width = _LINE_WIDTH - len(indent) - 3
    lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    return [f"{indent}## {line}" for line in lines]


def format_settings(settings: Mapping[str, Value], ambiguities: Sequence[Ambiguity]) -> list[str]:
    """`settings`, and then each of `ambiguities` with its alternatives.

    TOML allows a key once. So if a key has a value already, or several ambiguities use it, it is
    written once, as an array whose commented elements are the alternatives.
    """
    ambiguity_keys = [_list_keys(ambiguity) for ambiguity in ambiguities]
    use_counts = Counter(key for keys in (settings, *ambiguity_keys) for key in keys)
    shared_keys = [key for key, count in use_counts.items() if count > 1]
    lines = [
        line
        for key, value in settings.items()
        if key not in shared_keys
        for line in _format_setting(key, value)
    ]
    for ambiguity in ambiguities:
        lines += _format_unshared_alternatives(ambiguity, shared_keys)
    for key in shared_keys:
        lines += ["", *_format_shared_key(key, settings.get(key), ambiguities)]
    return lines


def _format_unshared_alternatives(ambiguity: Ambiguity, shared_keys: list[str]) -> Iterator[str]:
    if ambiguity.resolutions and set(_list_keys(ambiguity)) <= set(shared_keys):
        return
    yield ""
    yield from format_comment(f"{ambiguity.reason}. {ambiguity.hint}")
    for condition, options in ambiguity.resolutions:
        values = _parse_options(options)
        later_keys = " and ".join(key for key in values if key in shared_keys)
        unshared_values = {key: values[key] for key in values if key not in shared_keys}
        if not unshared_values:
            yield from format_comment(f"If {condition}, see {later_keys} below.")
            continue
        note = f", this and the same choice in {later_keys} below" if later_keys else ""
        yield from format_comment(f"If {condition}{note}:")
        for key, value in unshared_values.items():
            yield from (f"# {line}" for line in _format_setting(key, value))


def _format_shared_key(
    key: str, active_value: Value | None, ambiguities: Sequence[Ambiguity]
) -> Iterator[str]:
    alternatives = [
        (ambiguity, condition, values[key], [other for other in values if other != key])
        for ambiguity in ambiguities
        for condition, options in ambiguity.resolutions
        if key in (values := _parse_options(options))
    ]
    is_array = all(isinstance(value, list) for _, _, value, _ in alternatives)
    is_array = is_array and key not in ("pages", "follows", "friends")
    indent = "  " if is_array else ""
    if is_array:
        yield f"{key} = ["
        active_items = [active_value] if isinstance(active_value, str) else active_value
        yield from _format_items(active_items if isinstance(active_items, list) else [], "  ")
    elif active_value is not None:
        yield from _format_setting(key, active_value)
    previous_ambiguity = None
    seen_values = []
    for ambiguity, condition, value, other_keys in alternatives:
        if not is_array and not other_keys and value in seen_values:
            continue
        seen_values.append(value)
        if ambiguity is not previous_ambiguity and not isinstance(value, bool):
            yield from format_comment(f"{ambiguity.reason}.", indent)
        previous_ambiguity = ambiguity
        note = f", this and the same choice in {' and '.join(other_keys)}" if other_keys else ""
        yield from format_comment(f"If {condition}{note}:", indent)
        if is_array and isinstance(value, list):
            yield from _format_items(value, "  # ")
        else:
            yield from (f"# {line}" for line in _format_setting(key, value))
    if is_array:
        yield "]"


def _list_keys(ambiguity: Ambiguity) -> list[str]:
    keys = (key for _, options in ambiguity.resolutions for key in _parse_options(options))
    return list(dict.fromkeys(keys))


def _parse_options(options: Sequence[str]) -> dict[str, Value]:
    """The settings that the command-line arguments `options` stand for."""
    values: dict[str, Value] = {}
    words = iter(options)
    for option in words:
        key = option.lstrip("-").replace("-", "_")
        if ReadKeywords.__annotations__.get(key) is bool:
            values[key] = True
        elif key == "id_case":
            values[key] = next(words)
        else:
            earlier = values.get(key)
            values[key] = [*(earlier if isinstance(earlier, list) else ()), next(words)]
    return values


def _format_setting(key: str, value: Value) -> list[str]:
    if isinstance(value, list) and len(value) == 1 and key in NETWORK_TABLES:
        value = value[0]
    if isinstance(value, bool):
        return [f"{key} = {str(value).lower()}"]
    if isinstance(value, str):
        return [f"{key} = {_format_string(value)}"]
    line = f"{key} = [{', '.join(map(_format_string, value))}]"
    if len(line) <= _LINE_WIDTH - 2:
        return [line]
    return [f"{key} = [", *_format_items(value, "  "), "]"]


def _format_items(items: list[str], prefix: str) -> list[str]:
    return [f"{prefix}{_format_string(item)}," for item in items]


def _format_string(text: str) -> str:
    require_text("A value in a project file", text)
    if re.search(r'["\\]', text) and not re.search(f"'|{_UNPRINTABLE}", text):
        return f"'{text}'"  # a literal string, which needs no escapes
    text = re.sub(r'["\\]', r"\\\g<0>", text)
    return '"' + re.sub(_UNPRINTABLE, lambda match: f"\\u{ord(match[0]):04x}", text) + '"'
