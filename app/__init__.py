"""Quoth: long-term memory for LLM agents that quotes what was said."""

__version__ = "0.1.0"
