"""Segments from boxes or painted seeds (Liu and Yu 2013)."""
