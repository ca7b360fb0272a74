# `checkout` is kubernetes-sigs/node-feature-discovery-operator at 813e4ef, with its controller in bin/.
operator:
  name: nfd-operator
  install:
    - kustomize: ./checkout/config/default
  controllers:
    - entrypoint: [./checkout/bin/manager]
samples:
  - owner: checkout/config/samples/nfd.kubernetes.io_v1_nodefeaturediscovery.yaml
