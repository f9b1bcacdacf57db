# Optional: Quoth runs its own PostgreSQL when DATABASE_URL is unset.
services:
  db:
    image: pgvector/pgvector:pg18
    environment:
      POSTGRES_USER: quoth
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-quoth}
      POSTGRES_DB: quoth
    ports:
      - "127.0.0.1:${POSTGRES_PORT:-5432}:5432"
    volumes:
      - db:/var/lib/postgresql
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=quoth"]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  db:
