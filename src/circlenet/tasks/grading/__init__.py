"""`grade`: comparing other people's outputs with the reports, whatever their layout.

`submissions` reads the lines, and `tokens` finds the ids, names and numbers in each. `page_rows`
and `pair_rows` compare them with an answer key, under one layout for the whole submission. A usual
mistake is one more answer key, which a submission with that mistake equals.
"""
