"""The append-only message log: writing, reading and erasing."""
