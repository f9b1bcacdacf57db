"""The durable job queue. It knows no handler."""
