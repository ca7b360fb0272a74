# shellcheck shell=bash
# Shared by the lanes. It moves to the repository's root and makes $SCRATCH, which goes if the lane passes.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../../.." && pwd)
ORPHANPROOF=$(realpath -m "${ORPHANPROOF:-$ROOT/target/debug/orphanproof}")
LANE_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/orphanproof-ci
SCRATCH=$(mktemp -d)
cd "$ROOT" || exit
mkdir -p "$LANE_CACHE"
export PYTHONDONTWRITEBYTECODE=1

say() { echo "${0##*/}: $*" >&2; }
die() { say "$@"; exit 1; }

# A lane that starts something defines its own.
clean_up() { :; }

finish() {
  local status=$?
  clean_up
  if [ "$status" = 0 ]; then
    rm -rf "$SCRATCH"
    say passed
  else
    say "FAILED; its files are in $SCRATCH"
  fi
}
trap finish EXIT

# same WHAT ACTUAL EXPECTED
same() { [ "$2" = "$3" ] || die "$1: expected '$3', got '$2'"; }

# use_python [VENV REQUIREMENTS]: puts on PATH a Python with these packages; by default, the lanes' own.
# shellcheck disable=SC2120
use_python() {
  local venv=${1:-$LANE_CACHE/venv} wanted=${2:-$ROOT/ci/lanes/support/requirements.txt}
  if ! cmp -s "$wanted" "$venv/requirements.txt" || [ ! -x "$venv/bin/python" ]; then
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install -q -r "$wanted"
    cp "$wanted" "$venv/requirements.txt"
  fi
  PATH=$venv/bin:$PATH
}

# use_debian PACKAGE...: each is also the name of a program.
use_debian() {
  if type "$@" >/dev/null 2>&1; then return; fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -qq -y --no-install-recommends "$@" >/dev/null
}

# Puts the projects and reports of `demo` in $SCRATCH/demo. ORPHANPROOF_DEMO may name an earlier `demo --out`.
use_demo() {
  if [ -n "${ORPHANPROOF_DEMO:-}" ]; then
    cp -r "$ORPHANPROOF_DEMO" "$SCRATCH/demo"
  else
    "$ORPHANPROOF" demo --out "$SCRATCH/demo"
  fi
}
