#!/usr/bin/env bash
# Runs check_requests.py with the providers' SDKs, which it installs into a virtual environment of their own.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

venv=${XDG_CACHE_HOME:-$HOME/.cache}/evalmill-tests/sdks
if ! cmp -s requirements.txt "$venv/requirements.txt"; then
  echo "tests: installing the providers' SDKs into $venv" >&2
  python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile -r requirements.txt >&2 </dev/null
  cp requirements.txt "$venv/"
fi
exec "$venv/bin/python" check_requests.py
