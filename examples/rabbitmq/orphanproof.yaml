# `checkout` is rabbitmq/cluster-operator at 06cda8e8, with its controller in bin/.
operator:
  name: rabbitmq
  install:
    - kustomize: ./checkout/config/installation
  controllers:
    - entrypoint: [./checkout/bin/manager]
samples:
  - owner: rabbitmq.yaml
    # The operator runs a command in its Pod, so on the local cluster ReconcileSuccess stays False, and no case passes.
    ready: {condition: AllReplicasReady}
