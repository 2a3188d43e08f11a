#!/usr/bin/env bash
# Starts or stops a PostgreSQL on loopback, with a password and TLS. Needs Debian's postgresql and openssl.
#
#   export TOPICDRIFT_TEST_POSTGRES=$(scripts/services/postgres.sh start)
#   scripts/services/postgres.sh stop
#
# POSTGRES_PORT (19432) and POSTGRES_DIR say where. Every start begins with an empty server.
set -euo pipefail

readonly port=${POSTGRES_PORT:-19432}
# Not under target/: started by root, the server runs as postgres, who may not reach the checkout.
readonly dir=${POSTGRES_DIR:-${TMPDIR:-/tmp}/topicdrift-postgres-$port}
readonly password=only-for-tests

fail() {
    echo "error: $1" >&2
    exit 2
}

bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
[[ -x $bin/initdb ]] || fail "PostgreSQL is not installed; run: apt-get install postgresql"

# The server refuses to run as root.
as_owner() {
    if [[ $EUID == 0 ]]; then runuser -u postgres -- "$@"; else "$@"; fi
}

is_running() {
    as_owner "$bin/pg_ctl" --pgdata data status >/dev/null 2>&1
}

start() {
    is_running && fail "a server is already running from $dir; stop it first"
    stop
    echo "$password" >password
    # A language's collation, as most real databases have, sorts differently from SQLite.
    as_owner "$bin/initdb" --pgdata data --username topicdrift --pwfile password --auth scram-sha-256 --no-sync \
        --encoding UTF8 --locale C.UTF-8 --locale-provider icu --icu-locale en-US >server.log 2>&1 ||
        fail "cannot create the database; see $dir/server.log"
    as_owner openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -keyout data/server.key -out server.crt 2>>server.log ||
        fail "cannot make a certificate; see $dir/server.log"
    cat >>data/postgresql.conf <<SETTINGS
listen_addresses = '127.0.0.1'
port = $port
unix_socket_directories = ''
ssl = on
ssl_cert_file = '../server.crt'
fsync = off
timezone = 'Asia/Tokyo'
SETTINGS
    as_owner "$bin/pg_ctl" --pgdata data --wait start >>server.log 2>&1 </dev/null ||
        fail "the server did not start; see $dir/server.log, and set POSTGRES_PORT if port $port is taken"
    echo "postgresql://topicdrift:$password@127.0.0.1:$port/postgres?sslmode=verify-full&sslrootcert=$PWD/server.crt"
}

stop() {
    if is_running; then
        as_owner "$bin/pg_ctl" --pgdata data --mode immediate stop >/dev/null
    fi
    rm -rf data password server.crt
}

case ${1:-} in
start | stop)
    mkdir -p "$dir"
    cd "$dir"
    [[ $EUID != 0 ]] || chown postgres .
    "$1"
    ;;
*) fail "usage: $0 start|stop" ;;
esac
