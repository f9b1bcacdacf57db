"""Notes: conclusions that a caller chose to store, as append-only revisions apart from the messages."""
