#!/usr/bin/env bash
# Records what a release's binary and chart print. README.md says when and how to run it.
set -euo pipefail
if [ $# != 4 ]; then
    echo "usage: record.sh FOLDER POD_SYNCER CHART HELM" >&2
    exit 2
fi
syncer=$(realpath "$2") chart=$(realpath "$3") helm=$(realpath "$4")
cd "$1"

mkdir -p help
for command in run doctor explain rules\ {check,test,explain,schema,builtin}; do
    env -i "$syncer" $command -h >"help/${command/ /-}.txt"
done

# Each line is the arguments of `rules explain`, a tab, and what it printed.
pods="--current manifests/older-pod.yaml --desired manifests/pod.yaml"
for file in rules/*.yaml; do
    for write in "--desired manifests/pod.yaml --to host" \
        "$pods --to host --json-patch" \
        "$pods --to virtual --subresource status --server 1.33" \
        "--desired manifests/node.yaml --to virtual --server 1.30"; do
        printed=$(env -i "$syncer" rules explain --rules "$file" $write | sed 's/^ *//' | tr -d '\n')
        printf '%s\t%s\n' "--rules $file $write" "$printed"
    done
done >explained.tsv

# The dashboard is one long line, which no test reads.
render() {
    KUBECONFIG=/dev/null "$helm" template pod-syncer "$chart" --namespace host-001 \
        --kube-version 1.34.0 "$@" | sed 's/^\(  pod-syncer.json:\).*/\1 "{}"/'
}
render --values chart/values.yaml --set name=vc >chart/values.rendered.yaml
render --values chart/every-value.yaml >chart/every-value.rendered.yaml
