"""Tunes the default embedder for "this question or request needs that statement"."""
