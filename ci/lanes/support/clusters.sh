# shellcheck shell=bash
# Shared by the lanes that run the Go operator. It enters the lab, which needs `lab up` and `lab go-operator`.

[ -n "${ORPHANPROOF_LAB_NODE_IMAGE:-}" ] || exec "$(dirname "$0")/../lab/lab" exec "$0" "$@"
# shellcheck source-path=SCRIPTDIR
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

GADGETS=$SCRATCH/go-operator
OWN_CLUSTER=lane-$$
# shellcheck disable=SC2034 # the lanes use them
{
  KIND=(--cluster kind --node-image "$ORPHANPROOF_LAB_NODE_IMAGE")
  K3S=(--cluster k3s --node-image "$ORPHANPROOF_LAB_K3S_IMAGE")
  EXISTING=(--cluster existing --context "kind-$OWN_CLUSTER" --disposable)
}
export KUBECONFIG=$SCRATCH/kubeconfig
[ -x fixtures/go-operator/bin/manager ] || die "run ci/lab/lab go-operator first"
cp -r fixtures/go-operator "$GADGETS"
for config in "$GADGETS"/orphanproof*.yaml; do
  printf 'timeouts: {cleanup: 10s, lateWork: 0s}\nresilience: {maxPoints: 2}\n' >>"$config"
done

clean_up() {
  { jobs -p | xargs -r kill -KILL || true; wait; } 2>/dev/null
  if [ -n "${HAS_OWN_CLUSTER:-}" ]; then remove_own_cluster; fi
}

# judge NAME STATUS CONFIG FLAG...: a run that must end with STATUS. Its output is in $SCRATCH/NAME.
judge() {
  local status=0
  say "$1"
  "$ORPHANPROOF" run -f "$GADGETS/$3" --out "$SCRATCH/$1" "${@:4}" || status=$?
  same "the status of $1" "$status" "$2"
}

# reports NAME FILTER EXPECTED
reports() { same "$2 of $1" "$(jq -c "$2" "$SCRATCH/$1/report.json")" "$3"; }

# passes NAME SCENARIO...: these are all its scenarios, and each of their cases has passed with no finding.
passes() {
  reports "$1" '[.scenarios[].id] | join(" ")' "\"${*:2}\""
  reports "$1" '[.verdict, .scenarios[].cases[].verdict, .scenarios[].findings[].rule] | unique' '["pass"]'
}

passes_core() { passes "$1" delete controller-down foreground slow-dependent siblings "${@:2}"; }

# leaks_cluster_role NAME: what `core` must say of orphanproof-defective.yaml.
leaks_cluster_role() {
  reports "$1" '[.scenarios[].verdict]' '["fail","fail","fail","fail","fail"]'
  reports "$1" '[.scenarios[].findings[] | [.rule, .severity, .object.kind, .object.name[:10]]] | unique' \
    '[["orphaned","error","ClusterRole","gadget-op-"]]'
}

# await WHAT COMMAND...: for what a background job is about to bring about.
await() {
  local deadline=$((SECONDS + 600))
  until "${@:2}"; do
    [ "$SECONDS" -lt "$deadline" ] || die "never seen: $1"
    sleep 0.3
  done
}

# What a kind or k3s run may make in the engine.
engine_contents() {
  docker ps -a --filter name=orphanproof- --format 'container {{.Names}}'
  docker network ls --filter name=orphanproof- --format 'network {{.Name}}'
  docker volume ls --format 'volume {{.Name}}'
}

# A kind cluster that orphanproof knows only as an existing one.
make_own_cluster() {
  HAS_OWN_CLUSTER=1
  KIND_EXPERIMENTAL_DOCKER_NETWORK=$OWN_CLUSTER \
    kind create cluster -q --name "$OWN_CLUSTER" --image "$ORPHANPROOF_LAB_NODE_IMAGE"
  kind load docker-image -q --name "$OWN_CLUSTER" gadget-operator:1.0.0 gadget-operator:1.1.0
  kubectl rollout status -n kube-system deployment/coredns --timeout 10m
}

remove_own_cluster() {
  kind delete cluster -q --name "$OWN_CLUSTER"
  docker network rm "$OWN_CLUSTER" >/dev/null
  HAS_OWN_CLUSTER=
}

# preinstall HELM_FLAG...: installs the operator by hand, and writes installed.yaml for it.
preinstall() {
  helm install gadgets "$GADGETS/chart" -n gadget-system --create-namespace --wait --timeout 10m "$@" >/dev/null
  cat >"$GADGETS/installed.yaml" <<YAML
operator:
  name: gadget-operator
  controllers: [{deployment: gadget-system/gadget-operator}]
  fieldManagers: [manager]
$(sed -n '/^samples:/,$p' "$GADGETS/orphanproof-defective.yaml")
YAML
}

# The objects of the kinds that a run touches, with all that the harness may change in them.
listing() {
  local kinds=namespaces,crds,clusterroles,clusterrolebindings,validatingwebhookconfigurations
  kubectl get -A -o json "$kinds,deployments,services,configmaps,secrets" |
    jq -c '.items[] | (.metadata.annotations // {} | keys | map(select(startswith("orphanproof")))) as $marks
      | [.kind, (.metadata | .namespace, .name, .uid, .deletionTimestamp, .finalizers), .spec.replicas, .webhooks, $marks]'
}
