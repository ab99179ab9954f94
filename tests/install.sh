#!/usr/bin/env bash
# Installs evalmill in each way that a user can, and runs the quick start and the web page from an empty folder.
#
#   tests/install.sh [checkout] [git] [archive]
#
# The default is all three; `git` installs the last commit. They share CARGO_TARGET_DIR, so that dependencies are
# built once. EVALMILL_BIN names a binary for the archive in place of a release build.
set -euo pipefail
[[ -z ${EVALMILL_BIN:-} ]] || EVALMILL_BIN=$(realpath "$EVALMILL_BIN")
cd "$(dirname "${BASH_SOURCE[0]}")/.."

say() { echo "install: $*" >&2; }
fail() { say "$*"; exit 1; }

# Each of these three leaves the program at $work/WAY/bin/evalmill.
install_checkout() { cargo install --locked --path coordinator --root "$work/checkout"; }

install_git() {
  # Or cargo would take the checkout's crates for the commit's, and miss a file that was never added.
  cargo clean --release --workspace
  cargo install --locked --git "file://$PWD" --root "$work/git" evalmill
}

install_archive() {
  local archive file folder=$work/archive/bin
  archive=$(scripts/release.sh "$work/archive")
  (cd "$work/archive" && sha256sum --check --quiet "$archive.sha256")
  mkdir "$folder"
  tar --extract --file "$archive" --directory "$folder" --strip-components 1
  for file in README.md LICENSE-APACHE LICENSE-MIT examples/quickstart.toml \
    completions/{evalmill.bash,evalmill.fish,_evalmill}; do
    [[ -s $folder/$file ]] || fail "the archive lacks $file"
  done
  bash -n "$folder/completions/evalmill.bash"
}

# expect FILE TEXT
expect() { grep -qF -- "$2" "$1" || { cat "$1" >&2; fail "$way: $1 lacks \`$2\`"; }; }

fetch() { curl --silent --show-error --fail --noproxy '*' --max-time 60 --output "$2" "$1"; }

try_quick_start() {
  "${evalmill[@]}" init
  "${evalmill[@]}" run sweep.toml >run.txt
  expect run.txt 'sweep-sim: finished'
  expect run.txt SIMULATED
  expect run.txt arca
  "${evalmill[@]}" init --prompts prompts
  [[ -s prompts/cot.jinja ]] || fail "$way: init wrote no templates"
  # A budget is refused for a model with no price, so this plan needs the built-in table.
  "${evalmill[@]}" plan sweep.toml --model openai/gpt-6-luna >plan.txt
  expect plan.txt openai/gpt-6-luna
}

try_web_page() {
  local url asset deadline=$((SECONDS + 60))
  "${evalmill[@]}" serve --listen 127.0.0.1:0 2>serve.log &
  server=$!
  until url=$(grep -soE 'http://127\.0\.0\.1:[0-9]+' serve.log); do
    if ((SECONDS > deadline)) || ! kill -0 "$server" 2>/dev/null; then
      fail "$way: serve did not start: $(cat serve.log)"
    fi
    sleep 0.1
  done
  fetch "$url/" index.html
  expect index.html sweep-sim
  fetch "$url/sweeps/sweep-sim" sweep.html
  expect sweep.html arca
  expect sweep.html /assets/
  while read -r asset; do
    fetch "$url$asset" asset
    [[ -s asset ]] || fail "$way: $asset is empty"
  done < <(grep -oE '/assets/[^"]+' sweep.html)
  stop_server
}

stop_server() {
  [[ -n $server ]] || return 0
  kill "$server" 2>/dev/null || true
  wait "$server" || true
  server=
}

(($#)) || set -- checkout git archive
for way; do
  [[ $way =~ ^(checkout|git|archive)$ ]] || { say "usage: tests/install.sh [checkout] [git] [archive]"; exit 2; }
done
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR
server=
work=$(mktemp -d "${TMPDIR:-/tmp}/evalmill-install.XXXXXX")
trap 'stop_server; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM HUP

for way; do
  "install_$way"
  mkdir "$work/$way/empty" "$work/$way/home"
  # No key, cluster, cache or setting of the developer's.
  evalmill=(env -i "HOME=$work/$way/home" "$work/$way/bin/evalmill")
  pushd "$work/$way/empty" >/dev/null
  try_quick_start
  try_web_page
  popd >/dev/null
  say "$way: passed (at $SECONDS s)"
done
