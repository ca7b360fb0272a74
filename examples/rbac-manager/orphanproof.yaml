# `checkout` is FairwindsOps/rbac-manager at 14c1018f, with its controller in bin/.
operator:
  name: rbac-manager
  install:
    - manifests: checkout/deploy
  controllers:
    - entrypoint: [./checkout/bin/rbac-manager]
samples:
  - owner: checkout/examples/rbacdefinition-everything.yaml
