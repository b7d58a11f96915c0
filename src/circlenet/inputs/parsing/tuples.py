"""Rewriting lines of tuples, as Spark's saveAsTextFile writes them, as delimited text or lists."""

import re
from collections.abc import Sequence

import polars as pl

# A tuple of Python or Scala, or a Row of Scala. The first field may be a tuple too.
_TUPLE_LINE = re.compile(r"""\s*(\(\(?|\[)(u?'[^']*'|"[^"]*"|[^,()\[\]]*),.*[)\]][,;]?\s*""")
# Two ids that are tuples themselves, as in `(0, 0),(0, 1)`.
_ADJACENT_TUPLES = re.compile(r"[^()]*\([^()]*\)[\s,;|]+\(|[^][]*\[[^][]*\][\s,;|]+\[")
_END = r"[,;]?[ \t\r]*$"
# Regular expressions and their replacements, which are applied in order to the entire block.
_PYTHON_REWRITES = (
    (r"""([(\[{,]) ?u?'([^'"\n]*)'""", '${1}"${2}"'),
    (r"([(,]) ?None\b", "${1}"),
)
_NESTED_REWRITES = (
    # A key and a collection, as groupByKey gives, become a list: (1,CompactBuffer(2, 3)).
    (
        rf'^[ \t]*\(("[^"\n]*"|[^,()\n]*), ?(?:[\[{{]|(?:[A-Z][A-Za-z]+|set)\()(.*)[\]}})]\){_END}',
        "${1}: ${2}",
    ),
    # A tuple as the key or the value is flattened: ((1,2),3) and (1,(2,3)).
    (r"^[ \t]*\(\(([^()\n]*)\)", "(${1}"),
    (rf"^([ \t]*\([^()\n]*,) ?\(([^()\n]*)\)\){_END}", "${1}${2})"),
)
# A block in which each line is in parentheses, and has no other opening bracket.
_FLAT_TUPLES = r"\A(?:\([^()\[{\r\n]*\)\r?(?:\n|\z))*\z"
_OPENING_BRACKETS = ("(", "[")


def are_tuple_lines(lines: Sequence[str]) -> bool:
    """Whether most of the non-blank lines are tuples."""
    lines = [line for line in lines if line.strip()]
    tuple_count = sum(
        bool(_TUPLE_LINE.fullmatch(line) and not _ADJACENT_TUPLES.match(line))
        for line in lines
        if line.lstrip().startswith(_OPENING_BRACKETS)
    )
    return tuple_count > 0 and 2 * tuple_count >= len(lines)


def rewrite_tuples(block: bytes) -> bytes:
    """Remove the brackets and Python's quotes. Each line stays one line."""
    text = pl.Series([block.decode()])
    if b"'" in block or b"None" in block:
        text = _apply_rewrites(text, _PYTHON_REWRITES)
    if text.str.contains(_FLAT_TUPLES).item():
        return text.cast(pl.Binary).item().translate(None, b"()")
    text = _apply_rewrites(text, _NESTED_REWRITES)
    line = pl.first().str.strip_chars().str.strip_chars_end(",;")
    is_open = line.str.contains(r"^[(\[]")
    is_closed = line.str.ends_with(")") | line.str.ends_with("]")
    # A truncated tuple becomes a single field, and so a bad row.
    unwrapped = (
        pl.when(is_open & is_closed)
        .then(line.str.slice(1).str.head(-1))
        .when(is_open)
        .then(line.str.replace_all(",", " ", literal=True))
        .otherwise(pl.first())
    )
    lines = text.str.split("\n").explode().to_frame()
    return lines.select(unwrapped.str.join("\n").cast(pl.Binary)).item()


def _apply_rewrites(text: pl.Series, rewrites: Sequence[tuple[str, str]]) -> pl.Series:
    for pattern, replacement in rewrites:
        text = text.str.replace_all(f"(?m){pattern}", replacement)
    return text
