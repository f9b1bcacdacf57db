"""The tables of notes: their revisions, their use, and which notes a request means."""
