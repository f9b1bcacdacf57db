"""Keeps ranked search quick in a long history.

A segment is a compact copy of the terms and vectors of some thousands of messages. Scanning segments in memory gives a
shortlist, and the usual statements then score that shortlist exactly, together with the messages that no segment
covers. So a segment decides only what is looked at: never a score, and never what a request may see.
"""
