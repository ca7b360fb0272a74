# `checkout` is rancher/k3k at 1048e3f8, with its controller in bin/. On the local cluster no k3s server runs, so
# bootstrap_server.py must answer for it.
operator:
  name: k3k
  install:
    - helm: {chart: ./checkout/charts/k3k, release: k3k, namespace: k3k-system}
  controllers:
    - run: [./checkout/bin/k3k]
samples:
  - owner: cluster.yaml
    finalizers: [cluster.k3k.io/finalizer]
    withoutShared: finishes
    changes: [{name: unmirror, patch: {spec: {mirrorHostNodes: false}}}]
