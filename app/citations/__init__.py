"""Quotes that point into stored messages: finding, checking, showing and storing them."""
