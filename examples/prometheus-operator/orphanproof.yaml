# `checkout` is prometheus-operator/prometheus-operator at 6adcebc5, with its controller in bin/.
operator:
  name: prometheus-operator
  install:
    - manifests:
        - ./checkout/example/prometheus-operator-crd
        - ./checkout/example/rbac/prometheus-operator
  controllers:
    # With this gate a Prometheus gets a finalizer, and an entry in the status of each monitor that it selects.
    - entrypoint: [./checkout/bin/operator, --feature-gates=StatusForConfigurationResources=true]
samples:
  - owner: prometheus.yaml
    needs: [monitor.yaml]
