"""Parsing blocks of text or typed columns into validated role columns, on either engine."""
