# The scripts in this folder source this file. It times their steps, and prints a table when they end.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

times=()
running=

note_time() {
    times+=("$(printf '%3d min %02d s  %s' $(($1 / 60)) $(($1 % 60)) "$2")")
}

# Usage: step NAME COMMAND...
step() {
    running=$1 began=$SECONDS
    shift
    printf '\n=== %s: %s\n' "$running" "$*"
    "$@"
    note_time $((SECONDS - began)) "$running"
    running=
}

print_times() {
    local status=$?
    [ -z "$running" ] || note_time $((SECONDS - began)) "$running: FAILED"
    note_time $SECONDS "in all"
    printf '\n'
    printf '%s\n' "${times[@]}"
    [ $status != 0 ] || echo "All passed."
}
trap print_times EXIT

# prometheus brings promtool, for the chart's alerts. The other packages make up the real node.
install_programs() {
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends prometheus \
        containerd runc containernetworking-plugins iptables iproute2 busybox-static tini \
        ca-certificates
}
