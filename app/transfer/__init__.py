"""Importing history from files, and exporting a user's whole record."""
