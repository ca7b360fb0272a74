# `checkout` is nginx/nginx-ingress-helm-operator at 2a9ceb9, with its controller in bin/.
# The controller is the helm-operator of operator-framework/operator-sdk at dc231827, which the Dockerfile names.
operator:
  name: nginx-ingress-helm
  install:
    - bundle: {path: ./checkout/bundle}
  controllers:
    - entrypoint: [sh, start.sh, ./checkout]
samples:
  - owner: checkout/examples/deployment-oss-min/nginx-ingress-controller.yaml
    # The owner has no status while Helm installs, and so can seem finished.
    ready: {condition: Deployed}
