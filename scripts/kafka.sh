#!/usr/bin/env bash
# Starts or stops a one-node Apache Kafka on loopback. Needs Java 17 and Maven, and no Docker.
#
#   export TOPICDRIFT_TEST_BROKER=$(scripts/kafka.sh start)
#   scripts/kafka.sh stop
#
# KAFKA_PORT (19092; the controller takes the next port) and KAFKA_DIR (target/kafka) say where.
# Every start begins with an empty cluster.
set -euo pipefail

readonly version=4.1.1
readonly port=${KAFKA_PORT:-19092}
readonly dir=${KAFKA_DIR:-$(cd "$(dirname "$0")/.." && pwd)/target/kafka}

fail() {
    echo "error: $1" >&2
    exit 2
}

# A stale file may name a process id that now belongs to someone else, so check the command too.
is_running() {
    [[ -f pid ]] && ps -ww -o args= -p "$(cat pid)" | grep -q 'kafka\.Kafka'
}

download() {
    [[ -d jars-$version ]] && return
    # Without an SLF4J binding the broker logs nothing, not even why it failed to start.
    cat >pom.xml <<XML
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>kafka</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>$version</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
XML
    mvn --batch-mode --quiet dependency:copy-dependencies -DoutputDirectory=partial >&2
    mv partial "jars-$version"
}

configure() {
    # Retention goes by record time, so without log.retention.ms=-1 replayed history would expire at once.
    cat >server.properties <<PROPERTIES
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$((port + 1))
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$((port + 1))
controller.listener.names=CONTROLLER
log.dirs=data
log.retention.ms=-1
offsets.topic.replication.factor=1
offsets.topic.num.partitions=4
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=4
group.initial.rebalance.delay.ms=0
PROPERTIES
    rm -rf data
    local cluster_id
    cluster_id=$(java -cp "jars-$version/*" kafka.tools.StorageTool random-uuid 2>broker.log)
    java -cp "jars-$version/*" kafka.tools.StorageTool format --cluster-id="$cluster_id" -c server.properties \
        >broker.log 2>&1 || fail "cannot format the broker's storage; see $dir/broker.log"
}

start() {
    is_running && fail "a broker is already running from $dir; stop it first"
    download
    configure
    java -Xmx768m -XX:+UseSerialGC -cp "jars-$version/*" kafka.Kafka server.properties >broker.log 2>&1 </dev/null &
    echo $! >pid
    for _ in {1..240}; do
        sleep 0.5
        is_running || fail "the broker exited; see $dir/broker.log, and set KAFKA_PORT if port $port is taken"
        if grep -q 'Kafka Server started' broker.log; then
            echo "127.0.0.1:$port"
            return
        fi
    done
    stop
    fail "the broker did not start within two minutes; see $dir/broker.log"
}

stop() {
    # The data is thrown away, so an orderly shutdown would only cost time.
    if is_running; then
        kill -KILL "$(cat pid)"
        for _ in {1..100}; do
            is_running || break
            sleep 0.1
        done
    fi
    rm -rf pid data
}

case ${1:-} in
start | stop)
    mkdir -p "$dir"
    cd "$dir"
    "$1"
    ;;
*) fail "usage: $0 start|stop" ;;
esac
