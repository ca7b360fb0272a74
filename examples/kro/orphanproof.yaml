# `checkout` is kubernetes-sigs/kro, with its controller in bin/.
operator:
  name: kro
  install:
    - helm: {chart: ./checkout/helm, release: kro, namespace: kro-system}
  controllers:
    - run:
        - ./checkout/bin/controller
        - --allow-crd-deletion
        - --metrics-bind-address=127.0.0.1:$(ORPHANPROOF_PORT_1)
        - --health-probe-bind-address=127.0.0.1:$(ORPHANPROOF_PORT_2)
samples:
  - owner: graph.yaml
    sibling: sibling.yaml
    instances: [instance.yaml]
timeouts: {cleanup: 10s, lateWork: 10s}
