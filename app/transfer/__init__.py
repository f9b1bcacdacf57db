"""Importing history from files, and exporting a user's whole record.

`importer` runs an import in steps: `files` unpacks the upload, `reading` passes each file through one of the `readers`
and keeps the records in `staging`, and `drafting` turns them into drafts, which are then stored.
"""
