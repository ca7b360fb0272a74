# `checkout` is kubernetes-sigs/kro at e8b26af9, with its controller in bin/.
operator:
  name: kro
  install:
    - helm: {chart: ./checkout/helm, release: kro, namespace: kro-system, set: {config.allowCRDDeletion: true}}
  controllers:
    - entrypoint: [./checkout/bin/controller]
samples:
  - owner: graph.yaml
    sibling: sibling.yaml
    instances: [instance.yaml]
