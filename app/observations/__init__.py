"""Observations: older messages condensed into dated, cited notes. They are derived, and never evidence."""
