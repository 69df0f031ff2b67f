# Postgres -> logwake -> Kafka -> logwake -> ClickHouse, with a small shop in Postgres. From this folder:
#
#   (umask 077; for name in POSTGRES_PASSWORD CLICKHOUSE_PASSWORD GRAFANA_PASSWORD LOGWAKE_TOKEN; do
#     echo "$name=$(openssl rand -hex 16)"; done > .env)
#   docker compose --profile monitoring up --build --wait
name: logwake

services:
  logwake:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      LOGWAKE_TOKEN: ${LOGWAKE_TOKEN:?write .env as the top of compose.yaml shows}
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?write .env as the top of compose.yaml shows}
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?write .env as the top of compose.yaml shows}
    ports: ["127.0.0.1:8470:8470"]
    volumes:
      - logwake:/data
      - ./logwake.toml:/data/logwake.toml:ro
      # On disk, since what waits here can be larger than memory.
      - /tmp
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    restart: unless-stopped
    # logwake takes up to 20 seconds to end, and Docker's default is 10.
    stop_grace_period: 30s
    depends_on:
      postgres: { condition: service_healthy }
      kafka: { condition: service_healthy }
      clickhouse: { condition: service_healthy }

  postgres:
    image: postgres:18
    command: [postgres, -c, wal_level=logical, -c, max_slot_wal_keep_size=10GB]
    environment:
      POSTGRES_DB: shop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?write .env as the top of compose.yaml shows}
    volumes:
      - postgres:/var/lib/postgresql
      - ../examples/shop/schema.sql:/docker-entrypoint-initdb.d/shop.sql:ro
      - ../examples/shop/load.sql:/load.sql:ro
    restart: unless-stopped
    healthcheck:
      # By TCP, on which the server that loads the shop doesn't listen.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]
      interval: 5s
      start_period: 2m

  # It takes no login, so it has no port on the host.
  kafka:
    image: apache/kafka:4.3.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_NUM_PARTITIONS: 3
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: ["kafka:/var/lib/kafka/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 15s
      start_period: 2m

  clickhouse:
    image: clickhouse/clickhouse-server:26.3
    environment:
      CLICKHOUSE_DB: shop
      CLICKHOUSE_USER: loader
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?write .env as the top of compose.yaml shows}
    ports: ["127.0.0.1:8123:8123"]
    volumes: ["clickhouse:/var/lib/clickhouse"]
    ulimits: { nofile: 262144 }
    restart: unless-stopped
    healthcheck:
      # By its name, since the server that creates the database listens on loopback only.
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://clickhouse:8123/ping"]
      interval: 5s
      start_period: 2m

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - prometheus:/prometheus
      - ./prometheus:/etc/prometheus:ro
    secrets: [logwake_token]
    restart: unless-stopped

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.3.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?write .env as the top of compose.yaml shows}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/logwake.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/logwake.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/logwake.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/logwake.json:ro
    restart: unless-stopped
    depends_on: [prometheus]

secrets:
  logwake_token: { environment: LOGWAKE_TOKEN }

volumes:
  logwake:
  postgres:
  kafka:
  clickhouse:
  prometheus:
  grafana:
