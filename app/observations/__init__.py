"""Observations: older messages condensed into dated, cited lines. They are derived, and never evidence."""
