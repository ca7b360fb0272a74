# `checkout` is cybozu-go/accurate at ca1815b, with its controller in bin/.
prerequisites:
  # A SubNamespace is refused unless its namespace is labelled as a root.
  - manifests: root.yaml
operator:
  name: accurate
  install:
    - helm: {chart: ./checkout/charts/accurate, namespace: accurate}
  controllers:
    - entrypoint: [./checkout/bin/accurate-controller]
samples:
  - owner: team.yaml
    needs: [role.yaml]
