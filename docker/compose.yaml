# The nightly suite against the official images. From the top of the repository:
#
#   export COMPOSE_FILE=docker/compose.yaml LOSTWRITE_USER="$(id -u):$(id -g)"
#   docker compose run --build --rm lostwrite
#   docker compose down --volumes
#
# The servers are throw-aways with a known password. They publish no port, and their network has no way out.
name: lostwrite

# Checks are frequent only until a server is up, so that they take no CPU from the run.
x-patience: &patience
  start_period: 3m
  start_interval: 2s
  interval: 30s
  timeout: 10s

services:
  lostwrite:
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: client
    user: ${LOSTWRITE_USER:-1000:1000}
    command:
      - run
      - nightly
      - --duration=${LOSTWRITE_DURATION:-30m}
      - --db=sqlite
      - --db=mongodb://mongodb:27017/
      - --db=mysql://root:throwaway@mysql:3306/
      - --db=postgres://postgres:throwaway@postgres:5432/postgres
    volumes:
      - ../reports:/work/reports
    depends_on:
      mongodb: { condition: service_healthy }
      mysql: { condition: service_healthy }
      postgres: { condition: service_healthy }

  mongodb:
    image: mongo:${MONGODB_VERSION:-8.0}
    healthcheck:
      <<: *patience
      test: [CMD, mongosh, --quiet, --eval, "db.adminCommand('ping')"]

  # These two set themselves up with a temporary server on a Unix socket, so their checks use TCP.
  mysql:
    image: mysql:${MYSQL_VERSION:-9}
    environment:
      MYSQL_ROOT_PASSWORD: throwaway
    healthcheck:
      <<: *patience
      test: [CMD, mysqladmin, ping, --host=127.0.0.1, --user=root, --password=throwaway]

  postgres:
    image: postgres:${POSTGRES_VERSION:-18}
    environment:
      POSTGRES_PASSWORD: throwaway
    healthcheck:
      <<: *patience
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]

networks:
  default:
    internal: true
