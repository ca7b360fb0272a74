#!/bin/sh
# Stands in for Fleet's Git job: gives each GitRepo one Bundle, with the label that `fleet apply` sets and no owner.
# The Job's RoleBinding is the last thing that the controller makes for it, so that is the cue.
kubectl get rolebindings --all-namespaces --watch --output-watch-events \
    -o jsonpath='{.type} {.object.metadata.namespace} {.object.metadata.ownerReferences[?(@.kind=="GitRepo")].name}{"\n"}' |
    while read -r event namespace repo; do
        if [ "$event" != ADDED ] || [ -z "$repo" ]; then continue; fi
        deleted=$(kubectl -n "$namespace" get gitrepo "$repo" -o jsonpath='{.metadata.deletionTimestamp}') || continue
        [ -z "$deleted" ] || continue
        sed "s,^  name: greeting\$,  name: $repo-greeting\n  labels: {fleet.cattle.io/repo-name: $repo}," bundle.yaml |
            kubectl -n "$namespace" create --validate=false -f -
    done
