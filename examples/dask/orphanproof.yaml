# `venv` holds requirements.txt, and `chart` is a link to the Helm chart in that package:
# dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator.
operator:
  name: dask-kubernetes
  install:
    - helm: {chart: ./chart, release: dask, namespace: dask-system}
  controllers:
    - run: ./venv/bin/kopf run -m dask_kubernetes.operator.controller --all-namespaces
samples:
  - owner: cluster.yaml
    # Not `status.phase`: two handlers race for it, and it sometimes stays Pending.
    ready: quiet
    produces: [{kind: Service}, {kind: Deployment, name: "*-worker-*"}]
