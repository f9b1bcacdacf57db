"""The recall agent: a bounded loop in which a model searches one user's log and submits a view."""
