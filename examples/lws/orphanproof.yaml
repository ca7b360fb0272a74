# `checkout` is kubernetes-sigs/lws at 060ab4d, with its controller in bin/.
operator:
  name: lws
  install:
    - kustomize: ./checkout/config/default
  controllers:
    - entrypoint: [./checkout/bin/manager]
samples:
  - owner: {file: checkout/docs/examples/sample/lws-volume-claim-templates.yaml, kind: LeaderWorkerSet, name: lws}
