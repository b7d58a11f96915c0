"""Rewriting non-standard rows as RFC 4180 before they are split."""

import re

from circlenet.inputs.model.schema import SourceSchema
from circlenet.inputs.parsing.tuples import rewrite_tuples

# The rule under a header and the row count after a table, as psql, sqlcmd and Markdown write.
RULE_OR_FOOTER = re.compile(
    r"\s*(-{2,}([-+,;| \t]*-)?|-([+,;| \t]-+)+|\|?( ?:?-{2,}:? ?\|)+( ?:?-+:?)?"
    r"|\(\d+ rows?( affected)?\))\s*"
)
ATTRIBUTE_DICT = re.compile(rb"([ \t,;])\{('.*)?\}\r?$", re.MULTILINE)
_WEIGHT_ATTRIBUTE = rb"(?m)([ \t,;])\{.*?'weight': ([-+\d.e]+).*\}\r?$"


def normalize_block(block: bytes, schema: SourceSchema) -> bytes:
    """Unwrap tuples, double the escaped quotes, and replace each edge dict with its weight."""
    if schema.dialect.has_tuples and not schema.dialect.hadoop:
        block = rewrite_tuples(block)
    if schema.dialect.escape and schema.dialect.quote:
        escape, quote = schema.dialect.escape.encode(), schema.dialect.quote.encode()
        if escape in block:
            segments = block.split(2 * escape)
            block = escape.join(
                [segment.replace(escape + quote, 2 * quote) for segment in segments]
            )
    if schema.dialect.has_attribute_dicts:  # only the weight can mark a link as inactive
        block = ATTRIBUTE_DICT.sub(rb"\g<1>1", re.sub(_WEIGHT_ATTRIBUTE, rb"\1\2", block))
    return block


def has_footer(block: bytes) -> bool:
    tail = block[-100:]
    return b" row" in tail and re.search(rb"\(\d+ rows?( affected)?\)\s*$", tail) is not None
