"""One chat turn: a prompt from what the caller is about to send, and then the storing of what was said."""
