# `checkout` is zakkg3/ClusterSecret at ff64c9e, and `venv` holds kopf and its src/requirements.txt.
operator:
  name: clustersecret
  install:
    - helm: {chart: ./checkout/charts/cluster-secret, release: cluster-secret, namespace: cluster-secret-system}
  controllers:
    - entrypoint: [./venv/bin/kopf, run, --all-namespaces, ./checkout/src/handlers.py]
samples:
  - owner: checkout/yaml/Object_example/obj.yaml
