#!/bin/bash
# Stops the node that up.sh started. It is safe to repeat, and after a failed start.
#
#   down.sh WORK
#
# WORK is kept, with nothing mounted in it.
set -euo pipefail

work=$(realpath "${1:?usage: down.sh WORK}")
source "$(dirname "$0")/settings.sh"

# With PID 1 goes every process of the node, and with them its mounts, interfaces and firewall rules.
if [[ -s $work/pid ]]; then
  read -r pid started <"$work/pid"
  # The start time guards against a PID that has been used again. A zombie has let go of everything.
  is_gone() { [[ $(cut -d' ' -f3,22 "/proc/$pid/stat" 2>/dev/null) != [^Z]" $started" ]]; }
  is_gone || kill -KILL "$pid"
  await "process $pid to end" is_gone
  rm "$work/pid"
fi

remove_cgroup() { [[ ! -d $1 ]] || find "$1" -depth -type d -exec rmdir {} +; }
if [[ -e $work/cgroups ]]; then
  while read -r _ folder; do await "$folder to empty" remove_cgroup "$folder"; done <"$work/cgroups"
  rm "$work/cgroups"
fi
