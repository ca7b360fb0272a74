# `checkout` is bitnami-labs/sealed-secrets at 86671a88, with its controller in bin/.
operator:
  name: sealed-secrets
  install:
    - helm: {chart: ./checkout/helm/sealed-secrets, namespace: sealed-secrets}
  controllers:
    - entrypoint: [./checkout/bin/controller]
samples:
  - owner: login.yaml
