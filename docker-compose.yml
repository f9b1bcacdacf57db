# docker compose up -d db            PostgreSQL alone, for a Quoth that runs outside. It needs no key.
# docker compose up -d               PostgreSQL, the service and a worker. It needs QUOTH_API_KEY in .env.
# docker compose up -d citus-quoth   The service on a Citus coordinator with two workers.

x-postgres: &postgres
  environment:
    POSTGRES_USER: quoth
    POSTGRES_DB: quoth
    POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-quoth}
    PGPASSWORD: ${POSTGRES_PASSWORD:-quoth} # With which Citus's nodes reach each other.
  # An error's DETAIL line can quote a row.
  command: [postgres, -c, jit=off, -c, log_error_verbosity=terse]
  shm_size: 256mb
  healthcheck:
    test: [CMD, pg_isready, --host=127.0.0.1, --username=quoth]
    interval: 2s
    retries: 30
  restart: unless-stopped

x-quoth: &quoth
  build: .
  init: true
  env_file:
    - { path: .env, required: false }
  volumes: [models:/data]
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  restart: unless-stopped

# These win over .env, whose values are meant for the host.
x-settings: &settings
  DATABASE_URL: postgresql://quoth@db/quoth
  PGPASSWORD: ${POSTGRES_PASSWORD:-quoth}
  # Not required here, or `up -d db` would need it too. The entry point insists on it.
  QUOTH_API_KEY: ${QUOTH_API_KEY:-}
  PORT: "8001"
  QUOTH_HOST: 0.0.0.0
  QUOTH_CACHE_DIR: /data/cache

x-citus-node: &citus-node
  <<: *postgres
  profiles: [citus]
  command: [postgres, -c, jit=off, -c, log_error_verbosity=terse, -c, citus.enable_statistics_collection=off]
  build:
    dockerfile_inline: |
      FROM citusdata/citus:${CITUS_TAG:-14.0.0}
      RUN apt-get update && apt-get install -y --no-install-recommends postgresql-$$PG_MAJOR-pgvector

x-citus-settings: &citus-settings
  <<: *settings
  DATABASE_URL: postgresql://quoth@citus/quoth

services:
  db:
    <<: *postgres
    image: pgvector/pgvector:pg18
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: [db:/var/lib/postgresql]

  quoth:
    <<: *quoth
    environment:
      <<: *settings
      QUOTH_RUN_WORKER: "false"
    ports: ["127.0.0.1:${PORT:-8001}:8001"]
    depends_on:
      db: { condition: service_healthy }

  worker:
    <<: *quoth
    command: [worker]
    environment: *settings
    healthcheck: { disable: true }
    depends_on:
      db: { condition: service_healthy }

  citus:
    <<: *citus-node
    volumes: [citus:/var/lib/postgresql]

  citus-1:
    <<: *citus-node
    volumes: [citus-1:/var/lib/postgresql]

  citus-2:
    <<: *citus-node
    volumes: [citus-2:/var/lib/postgresql]

  citus-join:
    <<: *citus-node
    command:
      - psql
      - --host=citus
      - --username=quoth
      - --command=SELECT citus_set_coordinator_host('citus'), citus_add_node('citus-1', 5432), citus_add_node('citus-2', 5432)
    healthcheck: { disable: true }
    restart: "no"
    depends_on:
      citus: { condition: service_healthy }
      citus-1: { condition: service_healthy }
      citus-2: { condition: service_healthy }

  citus-distribute:
    <<: *quoth
    profiles: [citus]
    command: [db, distribute]
    environment: *citus-settings
    healthcheck: { disable: true }
    restart: "no"
    depends_on:
      citus-join: { condition: service_completed_successfully }

  citus-quoth:
    <<: *quoth
    profiles: [citus]
    environment: *citus-settings
    ports: ["127.0.0.1:${CITUS_QUOTH_PORT:-8002}:8001"]
    depends_on:
      citus-distribute: { condition: service_completed_successfully }

volumes:
  db:
  models:
  citus:
  citus-1:
  citus-2:
