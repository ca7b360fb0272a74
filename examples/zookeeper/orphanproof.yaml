# `checkout` is pravega/zookeeper-operator at 462635bc, with its controller in bin/.
operator:
  name: zookeeper-operator
  install:
    - kustomize: ./checkout/config/default
  controllers:
    - entrypoint: [./checkout/bin/manager]
samples:
  - owner: checkout/config/samples/pravega/zookeeper_v1beta1_zookeepercluster_cr.yaml
    namespace: default
