# `checkout` is cert-manager/trust-manager at fc1b53d, with its controller in bin/.
operator:
  name: trust-manager
  install:
    # An init container writes the default package, and none runs before an `entrypoint`.
    - helm: {chart: ./checkout/deploy/charts/trust-manager, namespace: cert-manager, set: {defaultPackage.enabled: false}}
  controllers:
    - entrypoint: [./checkout/bin/trust-manager]
samples:
  - owner: bundle.yaml
