# A whole cluster on one machine: POSTGRES_PASSWORD=... docker compose up --build
name: smolith

x-smolith: &smolith
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped
  depends_on:
    postgres: { condition: service_healthy }
    temporal: { condition: service_healthy }
  environment:
    SMOLITH_JOURNAL: postgresql://smolith@postgres/smolith
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the journal}
    TEMPORAL_ADDRESS: temporal:7233
    OPENAI_MODEL:
    OPENAI_API_KEY:

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: smolith
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the journal}
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["journal:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, smolith]
      interval: 2s
      retries: 30

  # Temporal's single-process server. For production, point TEMPORAL_ADDRESS at a Temporal service of your own.
  temporal:
    image: temporalio/temporal
    restart: unless-stopped
    command: [server, start-dev, --ip, 0.0.0.0, --db-filename, /data/temporal.db]
    user: root # A new volume belongs to root.
    ports: ["127.0.0.1:7233:7233", "127.0.0.1:8233:8233"]
    volumes: ["temporal:/data"]
    healthcheck:
      test: [CMD, temporal, operator, cluster, health]
      interval: 2s
      retries: 30

  worker:
    <<: *smolith
    command: [worker, my_agents.py]
    # Longer than the worker's --drain-seconds.
    stop_grace_period: 130s
    deploy:
      replicas: 3

  # The runs as a web page. Its log has the address with the token.
  page:
    <<: *smolith
    command: [serve, --host, 0.0.0.0, --port, "7654"]
    ports: ["127.0.0.1:7654:7654"]

volumes:
  journal:
  temporal:
