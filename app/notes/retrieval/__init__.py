"""Finding notes for a search, a recall or a context, and the vectors that this needs."""
