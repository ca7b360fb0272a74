# `checkout` is projectcapsule/capsule at 65a4e19e, with its controller in bin/.
# Helm refuses the chart until it has its dependency capsule-proxy, which stays switched off.
operator:
  name: capsule
  install:
    # Helm installs the CRDs from crds/. The hook that would apply them again needs a kubectl image.
    - helm: {chart: ./checkout/charts/capsule, namespace: capsule-system, set: {crds.install: false}}
  controllers:
    - entrypoint: [./checkout/bin/controller]
samples:
  - owner: tenant.yaml
  - owner: pool.yaml
    needs: [member.yaml]
