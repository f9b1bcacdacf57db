"""A private PostgreSQL with pgvector, for when there is no DATABASE_URL."""
