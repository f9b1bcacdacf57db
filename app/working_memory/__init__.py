"""Working memory: a small document that a caller or its model keeps, as append-only revisions."""
