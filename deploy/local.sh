#!/usr/bin/env bash
# The stack of compose.yaml, less Grafana, as plain processes on loopback. It runs until Ctrl-C.
set -euo pipefail

usage() {
  cat <<'TEXT'
usage: deploy/local.sh [--dir DIR] [--workers N] [--port PORT] [SWEEP.toml [RUN FLAG...]]
  --dir DIR     for the services' data, passwords and logs (default: .evalmill/local)
  --workers N   default: 2
  --port PORT   of the web page (default: 8740); Prometheus takes the next one
With a sweep file, the workers read its [providers] tables and the sweep is run. Results go to
EVALMILL_STATE_DIR (default: .evalmill). EVALMILL names the program, if it is not on PATH.
TEXT
}

say() { echo "local: $*" >&2; }
fail() { say "$*"; exit 2; }

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
services=$root/tests/services.sh
PATH=$PATH:$("$services" path):$root/target/release
evalmill=${EVALMILL:-evalmill}
dir=.evalmill/local workers=2 port=8740

while [[ ${1:-} == -* ]]; do
  case $1 in
    -h | --help) usage; exit ;;
    --dir | --workers | --port) (($# > 1)) || fail "$1 needs a value"; declare "${1#--}=$2"; shift 2 ;;
    *) usage >&2; exit 2 ;;
  esac
done
[[ $workers =~ ^[1-9][0-9]?$ ]] || fail "--workers is $workers; give a number from 1 to 99"
if [[ ! $port =~ ^[1-9][0-9]{0,4}$ ]] || ((port > 65534)); then
  fail "--port is $port; give a number from 1 to 65534"
fi
(($# == 0)) || [[ -f $1 ]] || fail "there is no sweep file $1"
command -v "$evalmill" >/dev/null || fail "cannot find $evalmill; run \`cargo build --release\`, or set EVALMILL"
for tool in prometheus redis-server; do
  command -v "$tool" >/dev/null || fail "$tool is not installed; see docs/deploy.md for what is needed"
done
for taken in "$port" $((port + 1)); do
  if (: <>"/dev/tcp/127.0.0.1/$taken") 2>/dev/null; then
    fail "port $taken is in use; stop what listens there, or give another with --port"
  fi
done

mkdir -p "$dir"
dir=$(cd "$dir" && pwd)
# The services' own files hold their passwords.
(umask 077 && mkdir -p "$dir/services")
[[ ! -s $dir/local.pid || $(ps -o args= -p "$(<"$dir/local.pid")") != *local.sh* ]] ||
  fail "a stack already runs in $dir; stop it, or give another folder with --dir"
echo $$ >"$dir/local.pid"

run_pid='' pids=()

# The sweep stops first and the services last, so that calls in flight are stored.
stop_all() {
  trap '' INT TERM HUP
  local pid
  for pid in $run_pid "${pids[@]}"; do
    { kill -TERM "$pid"; wait "$pid"; } 2>/dev/null || true
  done
  "$services" stop "$dir/services"
  rm -f "$dir/local.pid"
}
trap stop_all EXIT
trap 'exit 130' INT TERM HUP

# In a process group of its own, so that Ctrl-C reaches only this script, which keeps the order.
launch() {
  set -m
  "$@" </dev/null &
  set +m
}

# start NAME PATTERN COMMAND...: waits until the command's log holds the pattern.
start() {
  local log=$dir/$1.log pattern=$2
  shift 2
  launch "$@" >"$log" 2>&1
  pids+=($!)
  until grep -q "$pattern" "$log"; do
    kill -0 $! 2>/dev/null || { tail -n 20 "$log" >&2; fail "$1 did not start; its log is $log"; }
    sleep 0.1
  done
}

# RabbitMQ reads its password only at its first start, so it is kept.
password() {
  [[ -s $dir/services/$1.password ]] || od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >"$dir/services/$1.password"
  cat "$dir/services/$1.password"
}

start_services() {
  local url
  # The lines go straight into the files that services.sh keeps, since arguments show in `ps`.
  mkdir -p "$dir"/services/{rabbitmq,redis}
  printf '%s\n' "requirepass $(password redis)" 'maxmemory-policy noeviction' >"$dir/services/redis/extra.conf"
  printf '%s\n' 'default_user = evalmill' "default_pass = $(password rabbitmq)" >"$dir/services/rabbitmq/extra.conf"
  url=$("$services" start-redis "$dir/services")
  export EVALMILL_REDIS_URL
  EVALMILL_REDIS_URL=redis://:$(password redis)@${url#redis://}
  url=$("$services" start-rabbitmq "$dir/services")
  export EVALMILL_AMQP_URL
  EVALMILL_AMQP_URL=amqp://evalmill:$(password rabbitmq)@${url#*@}

  mkdir -p "${EVALMILL_STATE_DIR:=.evalmill}"
  EVALMILL_STATE_DIR=$(cd "$EVALMILL_STATE_DIR" && pwd)
  export EVALMILL_STATE_DIR
  (
    umask 077
    for name in EVALMILL_AMQP_URL EVALMILL_REDIS_URL EVALMILL_STATE_DIR; do
      printf 'export %s=%q\n' "$name" "${!name}"
    done >"$dir/env"
  )
}

start_prometheus() {
  cp "$root/deploy/alerts.yml" "$dir/"
  cat >"$dir/prometheus.yml" <<YAML
global: { scrape_interval: 2s, evaluation_interval: 15s }
rule_files: [alerts.yml]
scrape_configs:
  - { job_name: evalmill, static_configs: [{ targets: ["127.0.0.1:$port"] }] }
  - { job_name: evalmill-workers, static_configs: [{ targets: [$1] }] }
YAML
  start prometheus 'ready to receive' prometheus --config.file="$dir/prometheus.yml" \
    --storage.tsdb.path="$dir/prometheus" --web.listen-address="127.0.0.1:$((port + 1))"
}

say "starting RabbitMQ and Redis in $dir"
start_services
targets=''
for number in $(seq "$workers"); do
  start "worker-$number" 'listening on' "$evalmill" worker --listen 127.0.0.1:0 ${1:+--providers "$1"}
  targets+=\"$(sed -n 's|.*listening on http://||p' "$dir/worker-$number.log")\",
done
start web 'listening on' "$evalmill" serve --listen "127.0.0.1:$port"
start_prometheus "$targets"

cat <<TEXT
page        http://127.0.0.1:$port
prometheus  http://127.0.0.1:$((port + 1))
to join it  . $(printf %q "$dir/env")
TEXT

if (($#)); then
  launch "$evalmill" run "$@"
  run_pid=$! status=0
  wait "$run_pid" || status=$?
  run_pid=''
  # Bad input leaves nothing to look at.
  ((status != 2)) || exit 2
  say "the sweep ended with status $status"
fi
say "the stack is up; Ctrl-C stops it"
wait
