#!/usr/bin/env bash
# Builds a release archive for this machine, with its checksum beside it, and prints the archive's path.
#
#   scripts/release.sh [FOLDER]
#
# The default folder is target/dist. EVALMILL_BIN names a binary to pack in place of a release build.
set -euo pipefail
[[ $# -le 1 && ${1:-} != -* ]] || { echo "usage: scripts/release.sh [FOLDER]" >&2; exit 2; }
[[ -z ${EVALMILL_BIN:-} ]] || EVALMILL_BIN=$(realpath "$EVALMILL_BIN")
out=${1:+$(realpath -m "$1")}
cd "$(dirname "${BASH_SOURCE[0]}")/.."

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
out=${out:-$target/dist}
if [[ -z ${EVALMILL_BIN:-} ]]; then
  cargo build --release --locked
  EVALMILL_BIN=$target/release/evalmill
fi
version=$("$EVALMILL_BIN" --version)
name=evalmill-${version##* }-$(uname -m)-$(uname -s | tr '[:upper:]' '[:lower:]')

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$stage/$name/completions" "$out"
install -m 755 "$EVALMILL_BIN" "$stage/$name/evalmill"
cp README.md LICENSE-APACHE LICENSE-MIT "$stage/$name"
# Only tracked files: a checkout's examples folder may hold somebody's results or keys.
git ls-files -z docs examples | xargs -0 cp --parents --target-directory "$stage/$name"
"$EVALMILL_BIN" completions bash >"$stage/$name/completions/evalmill.bash"
"$EVALMILL_BIN" completions fish >"$stage/$name/completions/evalmill.fish"
"$EVALMILL_BIN" completions zsh >"$stage/$name/completions/_evalmill"

# The same binary and commit give the same bytes, whoever packs them and when.
tar --create --directory "$stage" --sort name --owner 0 --group 0 --numeric-owner --mode u=rwX,go=rX \
  --mtime "@${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}" "$name" | gzip --no-name >"$stage/$name.tar.gz"
(cd "$stage" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
mv "$stage/$name.tar.gz" "$stage/$name.tar.gz.sha256" "$out"
echo "$out/$name.tar.gz"
