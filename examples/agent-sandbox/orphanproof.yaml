# `checkout` is kubernetes-sigs/agent-sandbox at 2fd412d5, with its controller in bin/.
operator:
  name: agent-sandbox
  install:
    - kustomize: ./checkout/k8s
  controllers:
    - entrypoint: [./checkout/bin/agent-sandbox-controller]
samples:
  - owner: checkout/examples/warmpool-quickstart/sandbox-claim.yaml
    needs:
      - checkout/examples/warmpool-quickstart/sandboxtemplate.yaml
      - checkout/examples/warmpool-quickstart/sandboxwarmpool.yaml
