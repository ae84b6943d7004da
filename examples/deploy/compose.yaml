# One node and Postgres. No test runs this file.
#   export FENCELINE_TOKEN=$(openssl rand -hex 24) POSTGRES_PASSWORD=$(openssl rand -hex 24)
#   docker compose -f examples/deploy/compose.yaml up --build
services:
  fenceline:
    build: { context: ../.., dockerfile: examples/deploy/Dockerfile }
    init: true
    restart: unless-stopped
    # Longer than timing.drainMs, so that model calls in flight can finish.
    stop_grace_period: 35s
    ports: ["127.0.0.1:7411:7411"]
    environment:
      FENCELINE_DATABASE_URL: postgres://fenceline:${POSTGRES_PASSWORD}@postgres/fenceline
      FENCELINE_TOKEN: ${FENCELINE_TOKEN:?set the first admin token}
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
    depends_on:
      postgres: { condition: service_healthy }

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: fenceline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set a password}
    volumes: ["data:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, fenceline]
      interval: 2s
      retries: 30

volumes:
  data:
