# Kafka, a schema registry, a shop whose orders drift, and topicdrift.
#
#   docker compose up --detach --wait
#   docker compose exec topicdrift topicdrift events --follow
#
# From this machine the broker is localhost:9092, the registry localhost:8081 and the web page localhost:8080.
name: topicdrift

x-topicdrift: &topicdrift
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.1.1
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INTERNAL://:29092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:29092,HOST://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      # Healthy once the shop's topic exists.
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server=kafka:29092, --create, --if-not-exists,
             --topic=demo.orders, --partitions=3]
      interval: 10s
      timeout: 30s
      start_period: 60s

  registry:
    image: confluentinc/cp-schema-registry:7.9.0
    ports: ["127.0.0.1:8081:8081"]
    depends_on:
      kafka: {condition: service_healthy}
    environment:
      SCHEMA_REGISTRY_HOST_NAME: registry
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: kafka:29092
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://localhost:8081/subjects"]
      interval: 10s
      start_period: 90s

  shop:
    <<: *topicdrift
    command: [demo, --produce-to=kafka:29092]
    depends_on:
      kafka: {condition: service_healthy}

  topicdrift:
    <<: *topicdrift
    command: [run, --config=/etc/topicdrift.yaml, --from=beginning, --data-dir=/var/lib/topicdrift/data,
              --listen=0.0.0.0:8080, --public-page]
    environment:
      # The page is published only on this machine's loopback, as is the broker that holds the data itself.
      # Before you publish it further, set this variable in your shell: a token outranks --public-page.
      TOPICDRIFT_TOKEN:
      TOPICDRIFT_HASH_KEY:
      # Variables rather than flags, so that commands run with `exec` have them too.
      TOPICDRIFT_KAFKA_BOOTSTRAP_SERVERS: kafka:29092
      TOPICDRIFT_KAFKA_SCHEMA_REGISTRY_URL: http://registry:8081
    ports: ["127.0.0.1:8080:8080"]
    volumes:
      - ./examples/compose.topicdrift.yaml:/etc/topicdrift.yaml:ro
      - cache:/var/lib/topicdrift
    depends_on:
      kafka: {condition: service_healthy}
      registry: {condition: service_healthy}
    healthcheck:
      test: [CMD, /usr/local/bin/topicdrift, probe, "8080"]
      interval: 5s
      start_period: 60s

volumes:
  cache:
