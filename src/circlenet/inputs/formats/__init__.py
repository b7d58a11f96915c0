"""Detecting a source's format by its signature, and opening it with a suitable library."""
