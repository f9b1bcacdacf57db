"""Dreaming and expiry: promoting the notes that have proved useful, and archiving those that have not."""
