"""Finding messages by keyword, by meaning, and by both."""
