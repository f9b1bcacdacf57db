"""Quoth: long-term memory for LLM agents that quotes what was said."""

import os

# NumPy's BLAS would use every core for the ranker's small matrices, and its threads then spin while the embedder needs
# those cores. That makes a search a quarter slower. It reads this variable once, when it is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

__version__ = "0.1.0"
