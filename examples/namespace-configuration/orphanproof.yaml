# `checkout` is redhat-cop/namespace-configuration-operator at 8eaa74b, with its controller in bin/.
standIns:
  kinds:
    - {apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, plural: servicemonitors, scope: Namespaced}
operator:
  name: namespace-configuration-operator
  install:
    - kustomize: ./checkout/config/helmchart
  controllers:
    - entrypoint: [./checkout/bin/manager]
samples:
  - owner: checkout/test/namespace-config-test.yaml
    needs: [checkout/test/namespaces.yaml]
