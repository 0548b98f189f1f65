# Runs named steps, in the foreground or beside it, and keeps each one's time and result.
# Source it after common.sh. A step that fails does not stop the script, unless require_success follows.
# shellcheck shell=bash

steps_folder=$(mktemp -d)
touch "$steps_folder/times"
started_pids=()

format_seconds() { printf '%3d:%02d' $(($1 / 60)) $(($1 % 60)); }

# run_step NAME COMMAND...
run_step() {
  local name=$1 began=$SECONDS result=
  step "$name"
  # Not `command || ...`, within which bash would ignore `set -e`.
  set +e
  (
    set -e
    "${@:2}"
  )
  (($? == 0)) || result=" FAILED"
  set -e
  echo "$(format_seconds $((SECONDS - began)))  $name$result" >>"$steps_folder/times"
}

# start_step NAME COMMAND...: the same in the background. Its output is held until wait_for_steps.
start_step() {
  (
    trap - INT QUIT # Bash makes a background job ignore them, and Ctrl-C should end it too.
    run_step "$1 (in the background)" "${@:2}"
  ) >"$steps_folder/${#started_pids[@]}.log" 2>&1 &
  started_pids+=($!)
}

wait_for_steps() {
  local index
  for index in "${!started_pids[@]}"; do
    tail --lines=+1 --follow --sleep-interval=0.1 --pid="${started_pids[index]}" "$steps_folder/$index.log" >&2
    wait "${started_pids[index]}"
  done
  started_pids=()
}

require_success() {
  wait_for_steps
  local failed
  failed=$(sed -n 's/^ *[0-9:]*  \(.*\) FAILED$/\1/p' "$steps_folder/times")
  [[ -z $failed ]] || die "failed: ${failed//$'\n'/; }"
}

print_times() {
  step "Minutes taken"
  cat "$steps_folder/times" >&2
  echo "$(format_seconds $SECONDS)  In all" >&2
}

trap 'rm -rf "$steps_folder"' EXIT
