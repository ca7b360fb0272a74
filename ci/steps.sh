# shellcheck shell=bash
# Runs named steps to the end, so that one failure hides no other.

results=()
failed=0

step() {
  local began=$SECONDS result=ok
  echo "==> $*"
  "$@" || { result=FAILED; failed=1; }
  results+=("$(printf '%-6s %5d s  %s' "$result" $((SECONDS - began)) "$*")")
}

summarise() {
  printf '%s\n' "${results[@]}"
  exit "$failed"
}
