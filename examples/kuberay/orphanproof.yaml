# `checkout` is ray-project/kuberay at feeaf72f, with its controller in bin/.
operator:
  name: kuberay
  install:
    - helm: {chart: ./checkout/helm-chart/kuberay-operator, namespace: ray-system}
  controllers:
    - entrypoint: [./checkout/bin/manager]
samples:
  - owner: cluster.yaml
