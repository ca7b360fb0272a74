# `checkout` is grafana/k6-operator at e2c9571, with its controller in bin/.
operator:
  name: k6-operator
  install:
    - kustomize: ./checkout/config/default
  controllers:
    - entrypoint: [./checkout/bin/manager]
samples:
  - owner: checkout/config/samples/k6_v1alpha1_testrun_initializer_disabled.yaml
    needs: [checkout/config/samples/k6_v1alpha1_configmap.yaml]
