#!/usr/bin/env bash
# Installs the Python package in a fresh virtual environment outside the checkout, and runs its tests there.
#
#   tests/install-wheel.sh [wheel] [git]
#
# The default is both. `wheel` packs the debug build that the tests use, or takes the wheel that EVALMILL_WHEEL names,
# and installs it with no Rust on PATH. `git` has pip build the last commit in the dev profile: from nothing, unless
# CARGO_TARGET_DIR is the absolute path of a build whose dependencies it can use.
set -euo pipefail
[[ -z ${EVALMILL_WHEEL:-} ]] || EVALMILL_WHEEL=$(realpath "$EVALMILL_WHEEL")
cd "$(dirname "${BASH_SOURCE[0]}")/.."

readonly maturin=maturin==1.17.1 pytest='pytest>=8'

say() { echo "install-wheel: $*" >&2; }
pip_install() { "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile "$@"; }

# maturin would build the program without the features that the tests switch on, and so compile it all again.
write_cargo_that_reuses_the_tests_build() {
  cat >"$work/cargo" <<'SCRIPT'
#!/bin/sh
[ "$1" = rustc ] || exec cargo "$@"
exec cargo build --locked --workspace --bins --examples --message-format json-render-diagnostics
SCRIPT
  chmod +x "$work/cargo"
}

install_wheel() {
  local wheel=${EVALMILL_WHEEL:-}
  if [[ -z $wheel ]]; then
    "$venv/bin/pip" install --quiet --disable-pip-version-check --target "$work/maturin" "$maturin"
    write_cargo_that_reuses_the_tests_build
    CARGO=$work/cargo "$work/maturin/bin/maturin" build --profile dev --compression-level 1 --out "$work/wheels"
    wheel=$(echo "$work"/wheels/*.whl)
  fi
  PATH=$venv/bin pip_install "$wheel"
}

install_git() {
  MATURIN_PEP517_ARGS='--profile dev' pip_install "git+file://$PWD"
}

try_package() {
  local copy=$work/$way/copy sandbox=on tools=/usr/bin:/bin
  [[ $(uname) == Linux ]] || sandbox=off
  [[ $sandbox == off ]] || tools=$tools:$(dirname "$(command -v bwrap)")
  # The tests alone, so that only the installed package can be imported.
  mkdir -p "$copy/python" "$copy/examples"
  cp -R python/tests "$copy/python"
  cp -R examples/python "$copy/examples"
  pip_install "$pytest"
  (
    cd "$copy"
    # No key, cluster or setting of the developer's, and the environment is not activated.
    bare=(env -i "HOME=$copy" "PATH=$tools" "EVALMILL_PYTHON_SANDBOX=$sandbox")
    "${bare[@]}" "$venv/bin/evalmill" --version
    "${bare[@]}" "$venv/bin/python" -m evalmill --version
    ls "$venv"/lib/python*/site-packages/evalmill/py.typed >/dev/null
    "${bare[@]}" "$venv/bin/python" -m pytest --quiet python/tests examples/python
  )
}

(($#)) || set -- wheel git
for way; do
  [[ $way =~ ^(wheel|git)$ ]] || { say "usage: tests/install-wheel.sh [wheel] [git]"; exit 2; }
done
work=$(mktemp -d "${TMPDIR:-/tmp}/evalmill-wheel.XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM HUP

for way; do
  venv=$work/$way/venv
  python3 -m venv "$venv"
  "install_$way"
  try_package
  say "$way: passed (at $SECONDS s)"
done
