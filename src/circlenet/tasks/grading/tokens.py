"""Splitting a submission's lines into tokens, and dropping the lines that are not rows.

A token is a number, a word, or a whole value of the pages, such as the nickname "Ann Lee 2". All
other characters are separators. A word that is no value of the pages is taken as a label.
"""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

PAGE_COLUMNS = ("id", "nickname", "job_title", "region", "hobby")
_NUMBER_PATTERN = r"^\u{2212}?[0-9]+(\.[0-9]+)?$"
# What a failed join prints in place of a name, and some jobs print for an empty list.
PLACEHOLDER_WORDS = ["null", "none", "unknown", "nan", "empty"]
# The words that mark a line with a number as a title, a summary or a log message.
_CAPTION_WORDS = (  # noqa: SIM905
    "top most task job total average avg mean row rows shape threshold cutoff days took elapsed"
    " seconds ms info warn"
).split()
# The words of headers and labels, which a page may also have as its nickname.
_LABEL_WORDS = (  # noqa: SIM905
    "id ids name names nick nickname nicknames title jobtitle hobby hobbies page pages user users"
    " owner owners person people count follower followers result results output report friend"
    " friends common mutual list set no not do any share and has have is are key value c0 pageid"
    " personid userid username"
).split()
_KEYWORDS = [*_CAPTION_WORDS, *_LABEL_WORDS, *PLACEHOLDER_WORDS]

# Quotes and backslashes are dropped, so a value has the same tokens however it was escaped. A tab
# is kept, so that "Ann<TAB>2" does not match the nickname "Ann 2".
_TOKEN_PATTERN = "|".join(
    [
        r"[0-9]{4}-[0-9]{2}-[0-9]{2}([Tt ][0-9:.]{5,}[Zz]?)?",
        r"\u{2212}?[0-9]+\.[0-9]+\b",
        r"\u{2212}?[\p{L}\p{N}\p{M}]+",
        r"""[^\s"'\\]|\t""",
    ]
)
_WORD_PATTERN = r"^[\p{L}\p{N}\p{M}]+$"
# Joins the parts of a value into one token. It is whitespace, so no other token contains it.
_JOINER = "\u00a0"
_SAMPLE_SIZE = 500
_TOKEN = pl.col("token")


@dataclass(frozen=True)
class Tokenizer:
    """Converts the values of the pages, and the lines of submissions, to comparable tokens."""

    # PAGE_COLUMNS as text, with a row for each page.
    page_values: pl.DataFrame
    # Whether letter case and leading zeros are kept.
    is_exact: bool

    @classmethod
    def from_pages(cls, pages: pl.DataFrame, is_exact: bool = False) -> Tokenizer:
        """Ignores letter case and leading zeros, unless `is_exact` or they distinguish two ids."""
        values = pages.select(
            (pl.col(name) if name in pages else pl.lit(None)).cast(pl.String).alias(name)
            for name in PAGE_COLUMNS
        )
        tokenizer = cls(values, is_exact)
        if tokenizer.pages["id"].n_unique() < values["id"].n_unique():
            return cls(values, is_exact=True)
        return tokenizer

    @cached_property
    def pages(self) -> pl.DataFrame:
        """`page_values` as tokens."""
        return self.page_values.select(
            self._to_token(pl.col(name)).alias(name) for name in PAGE_COLUMNS
        )

    def split_lines(self, lines: pl.DataFrame) -> pl.DataFrame:
        """The distinct lines, each with its `repeat_count` and columns that describe its tokens.

        - `line` is the line's index, and `tokens` has all of its tokens.
        - `slots` has its numbers and ids, in order. A layout assigns a meaning to each index.
        - `unknown_words` are neither values of the pages nor labels that most lines have.
        - `nickname` and `job_title` are the tokens most likely to be those, or null.
        - `has_nickname` and `has_job_title` are false if those could be numbers or labels too.
        - `has_attribute` is true if it has some page's job title, region or hobby.
        - `is_row` is false for a header, a title or a summary.
        """
        lines = lines.group_by("text", maintain_order=True).agg(
            pl.col.location.first(), repeat_count=pl.len().cast(pl.Int64)
        )
        lines = lines.with_row_index("line")
        tokens = self._classify_tokens(lines)
        line_count = tokens["line"].n_unique()
        frequency = pl.col.line.n_unique().over("token")
        tokens = tokens.with_columns(
            is_label=2 * frequency > line_count, is_rare=frequency <= 2
        ).with_columns(
            is_caption=_TOKEN.str.to_lowercase().is_in(_CAPTION_WORDS)
            & pl.col.is_rare
            & ~(pl.col.is_label | pl.col.is_known),
            is_slot=pl.col.is_number | pl.col.is_id,
            is_unknown=~(pl.col.is_number | pl.col.is_known | pl.col.is_label | pl.col.is_keyword),
        )
        name_index = _find_first(tokens, "is_nickname", ["is_weak", "is_attribute"])
        tokens = tokens.with_columns(is_name=pl.col.index.is_in(name_index.implode()))
        job_index = _find_first(tokens.filter(~pl.col.is_name), "is_job_title", ["is_weak"])
        tokens = tokens.with_columns(is_job=pl.col.index.is_in(job_index.implode()))
        is_page_value = pl.col.is_id | pl.col.is_nickname | pl.col.is_job_title
        features = tokens.group_by("line").agg(
            tokens=_TOKEN,
            slots=_TOKEN.filter("is_slot"),
            slots_besides_name=_TOKEN.filter(pl.col.is_slot & ~pl.col.is_name),
            unknown_words=_TOKEN.filter("is_unknown"),
            nickname=_TOKEN.filter("is_name").first(),
            job_title=_TOKEN.filter("is_job").first(),
            has_nickname=(pl.col.is_name & ~pl.col.is_weak).any(),
            has_job_title=(pl.col.is_job & ~pl.col.is_weak).any(),
            has_attribute=(pl.col.is_attribute & ~pl.col.is_name & ~pl.col.is_weak).any(),
            names_page=(is_page_value & ~pl.col.is_weak).any(),
            has_number=pl.col.is_number.any(),
            has_label=pl.col.is_keyword.any(),
            has_caption_word=pl.col.is_caption.any(),
        )
        lines = lines.join(features, on="line", maintain_order="left")
        return lines.with_columns(is_row=~_is_header_or_caption())

    @cached_property
    def _phrases(self) -> pl.Series:
        """The values that consist of several tokens, longest first."""
        values = pl.concat([column.alias("") for column in self.pages]).drop_nulls().unique()
        phrases = values.filter(values.str.contains(_JOINER, literal=True))
        return phrases.gather(phrases.str.len_bytes().arg_sort(descending=True))

    def _to_token(self, values: pl.Expr) -> pl.Expr:
        """Each value as one token, or null if it is blank."""
        text = self._separate_tokens(values).str.strip_chars(" ")
        return text.str.replace_all("  ", _JOINER, literal=True).replace("", None)

    def _separate_tokens(self, text: pl.Expr) -> pl.Expr:
        """The normalized tokens of `text`, each with its own space on both sides."""
        if self.is_exact:
            text = text.str.normalize("NFC")
        else:
            text = text.str.normalize("NFKC").str.to_lowercase()
        # A hyphen after a separator is a minus sign, and elsewhere it is a separator itself.
        text = text.str.replace_all(r"(^|[\s,;|:=(])-([0-9])", "${1}\u2212${2}")
        text = " " + text.str.extract_all(_TOKEN_PATTERN).list.join("  ") + " "
        if self.is_exact:
            return text
        text = text.str.replace_all(r"([0-9])\.0+ ", "${1} ")
        return text.str.replace_all(r" 0+([0-9]+) ", " ${1} ")

    def _classify_tokens(self, lines: pl.DataFrame) -> pl.DataFrame:
        """A row for each token that is not a separator, with its `index` and its kinds."""
        text = self._separate_tokens(pl.col.text)
        if len(self._phrases):
            patterns = " " + self._phrases.str.replace_all(_JOINER, "  ", literal=True) + " "
            replacements = " " + self._phrases + " "
            text = text.str.replace_many(patterns.to_list(), replacements.to_list(), leftmost=True)
        tokens = lines.select("line", token=text.str.strip_chars(" ").str.split("  "))
        tokens = self._split_letter_ids(tokens.explode("token"))
        is_value = {
            name: _TOKEN.is_in(self.pages[name].drop_nulls().implode()) for name in PAGE_COLUMNS
        }
        tokens = tokens.with_columns(
            is_id=is_value["id"],
            is_nickname=is_value["nickname"],
            is_job_title=is_value["job_title"],
            is_attribute=is_value["job_title"] | is_value["region"] | is_value["hobby"],
            is_number=_TOKEN.str.contains(_NUMBER_PATTERN),
            is_keyword=_TOKEN.str.to_lowercase().is_in(_KEYWORDS),
        ).with_columns(
            is_known=pl.col.is_id | pl.col.is_nickname | pl.col.is_attribute,
            is_weak=pl.col.is_number | pl.col.is_keyword | _TOKEN.str.contains("^[[:punct:]]$"),
        )
        is_kept = pl.col.is_known | pl.col.is_number | _TOKEN.str.contains(_WORD_PATTERN)
        return tokens.filter(is_kept).with_row_index()

    def _split_letter_ids(self, tokens: pl.DataFrame) -> pl.DataFrame:
        """If every id is one capital letter, read AB as A and B, as textbooks write a pair."""
        ids = self.pages["id"].drop_nulls()
        if ids.is_empty() or not ids.str.contains("^[A-Z]$").all():
            return tokens
        is_run_of_ids = _TOKEN.str.contains(f"^[{''.join(ids)}]+$")
        split = pl.when(is_run_of_ids).then(_TOKEN.str.split("")).otherwise(pl.concat_list(_TOKEN))
        return tokens.with_columns(token=split).explode("token")


def sample_lines(lines: pl.DataFrame) -> pl.DataFrame:
    """Evenly spaced lines, from which a layout is inferred."""
    return lines.gather_every(len(lines) // _SAMPLE_SIZE + 1)


def get_slot(slot: int) -> pl.Expr:
    return pl.col.slots.list.get(slot, null_on_oob=True)


def is_row_number(lines: pl.DataFrame) -> bool:
    """Whether the first slot numbers or ranks `lines`, from 0 or 1. Ranks may have ties."""
    numbers = lines.select(get_slot(0).cast(pl.Int64, strict=False)).to_series()
    if numbers.is_empty() or numbers.has_nulls() or numbers[0] not in (0, 1):
        return False
    counts_from_start = (numbers <= pl.int_range(1, len(numbers) + 1, eager=True)).all()
    is_constant = len(numbers) > 1 and numbers[0] == numbers[-1]
    return counts_from_start and numbers.is_sorted() and not is_constant


def _find_first(tokens: pl.DataFrame, kind: str, penalties: list[str]) -> pl.Series:
    """The index of each line's first token of `kind`, preferring those without `penalties`."""
    candidates = tokens.filter(kind).sort(*penalties, "index")
    return candidates.unique("line", keep="first")["index"]


def _is_header_or_caption() -> pl.Expr:
    """Whether a line is not a row. One that names a page is a row, so it can count as extra."""
    # Where most lines have a number, one with no number or id cannot be a row.
    is_text = (pl.col.slots.list.len() == 0) & (
        pl.col.has_label | (pl.col.has_number.mean() >= 0.5)
    )
    is_caption = pl.col.has_caption_word & ~pl.col.has_nickname
    # The first two words of this header may also be ids.
    is_pair_header = pl.col.text.str.contains(r"^a\W+b\W+count\W+common\s*$")
    return (is_text & ~pl.col.names_page) | is_caption | is_pair_header
