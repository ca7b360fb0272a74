# shellcheck shell=bash
# Runs named steps to the end, so that one failure hides no other.

# Files, because steps in the background have their own variables.
steps=$(mktemp -d)
background=

step() {
  local began=$SECONDS result=ok
  echo "==> $*"
  "$@" || result=FAILED
  printf '%-6s %5d s  %s\n' "$result" $((SECONDS - began)) "$*" >>"$steps/results"
}

# in_background FUNCTION: runs its steps beside the next ones, until `await_background` shows their output.
in_background() {
  # Job control gives it a process group, which `stop_background` can end as a whole.
  set -m
  "$1" </dev/null >"$steps/log" 2>&1 &
  background=$!
  set +m
}

await_background() {
  wait "$background" || echo "FAILED the steps in the background ended early" >>"$steps/results"
  background=
  cat "$steps/log"
}

stop_background() { [ -z "$background" ] || kill -- "-$background"; }

summarise() {
  local results
  results=$(cat "$steps/results") || exit
  rm -r "$steps"
  printf '%s\n%12d s  in all\n' "$results" "$SECONDS"
  [[ $results != *FAILED* ]]
  exit
}
