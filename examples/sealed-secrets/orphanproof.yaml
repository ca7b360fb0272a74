# `checkout` is bitnami-labs/sealed-secrets, with its controller in bin/.
operator:
  name: sealed-secrets
  install:
    - helm: {chart: ./checkout/helm/sealed-secrets, namespace: sealed-secrets}
  controllers:
    - entrypoint: [./checkout/bin/controller]
samples:
  - owner: login.yaml
timeouts: {cleanup: 10s, lateWork: 10s}
resilience: {maxPoints: 3}
