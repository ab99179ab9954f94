#!/usr/bin/env bash
# Measures how long the calls of a killed or frozen worker take to reach the provider again from another worker.
#
#   tests/takeover-time.sh EVALMILL [TRIALS]
#
# It starts a private Redis, and a private RabbitMQ unless EVALMILL_TEST_AMQP_URL names one.
set -euo pipefail
services=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)/services.sh
evalmill=$(realpath "${1:?name the evalmill program}") trials=${2:-5}
readonly calls=8

folder=$(mktemp -d)
clean_up() {
  { jobs -p | xargs -r kill -KILL; wait; } 2>/dev/null || true
  "$services" stop "$folder"
  rm -rf "$folder"
}
trap clean_up EXIT
cd "$folder"
EVALMILL_REDIS_URL=$("$services" start-redis "$folder")
EVALMILL_AMQP_URL=${EVALMILL_TEST_AMQP_URL:-$("$services" start-rabbitmq "$folder")}
export EVALMILL_REDIS_URL EVALMILL_AMQP_URL EVALMILL_STATE_DIR=$folder/state

wait_until() {
  local deadline=$((SECONDS + 120))
  until "$@"; do
    ((SECONDS < deadline)) || { echo "gave up waiting for: $*" >&2; exit 1; }
    sleep 0.1
  done
}
has_billed() { curl -s "$provider/ledger" | grep -Eq "^\{[^{]*\"calls_billed\": *$1,"; }
set_latency() { curl -s -o /dev/null "$provider/settings" -d "{\"latency_ms\":$1}"; }

"$evalmill" simulate --listen 127.0.0.1:0 >address 2>/dev/null &
wait_until test -s address
provider=$(grep -Eo -m1 'http://[0-9.:]+' address)
cat >sweep.toml <<TOML
models = ["lab/m"]
strategies = ["cot"]
benchmarks = [{ name = "game24", limit = $calls }]
providers.lab = { kind = "openai", base_url = "$provider/v1" }
TOML

billed=0
for signal in KILL STOP; do
  for ((trial = 0; trial < trials; trial++)); do
    set_latency 300000
    "$evalmill" worker --providers sweep.toml 2>/dev/null &
    victim=$!
    disown
    trap 'kill -KILL "$victim" 2>/dev/null || true; clean_up' EXIT
    "$evalmill" run sweep.toml --fresh >/dev/null 2>&1 &
    run=$!
    wait_until has_billed $((billed += calls))
    set_latency 0
    "$evalmill" worker --providers sweep.toml 2>heir.log &
    heir=$!
    wait_until grep -qs 'is running' heir.log
    # At any point between two heartbeats.
    sleep "$((RANDOM % 5)).$((RANDOM % 10))"

    started=$(date +%s%3N)
    kill -s "$signal" "$victim"
    wait_until has_billed $((billed += calls))
    echo "SIG$signal $(($(date +%s%3N) - started)) ms"

    wait "$run"
    kill -KILL "$victim" 2>/dev/null || true
    trap clean_up EXIT
    kill "$heir"
    wait "$heir"
    rm heir.log
  done
done
