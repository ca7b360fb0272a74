# `checkout` is ray-project/kuberay, with its controller in bin/.
operator:
  name: kuberay
  install:
    - helm: {chart: ./checkout/helm-chart/kuberay-operator, namespace: ray-system}
  controllers:
    - entrypoint: [./checkout/bin/manager]
samples:
  - owner: cluster.yaml
timeouts: {cleanup: 10s, lateWork: 10s}
resilience: {maxPoints: 3}
