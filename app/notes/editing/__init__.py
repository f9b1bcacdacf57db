"""Writing, changing and deleting notes, and settling the conflicts between them."""
