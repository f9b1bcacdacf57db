"""What a user has said about themselves: an index of such sentences, and a view of them within a budget."""
