# `checkout` is kubernetes-sigs/jobset at 08dfbdfd, with its controller in bin/.
operator:
  name: jobset
  install:
    - kustomize: ./checkout/config/default
  controllers:
    - entrypoint: [./checkout/bin/manager]
samples:
  - owner: checkout/site/static/examples/volume-claim-policy/single-pvc.yaml
