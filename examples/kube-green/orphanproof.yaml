# `checkout` is kube-green/kube-green at 1045c706, with its controller in bin/.
operator:
  name: kube-green
  install:
    - bundle: {path: ./checkout/bundle}
  controllers:
    - entrypoint: [./checkout/bin/manager]
samples:
  - owner: sleep.yaml
    needs: [workload.yaml]
