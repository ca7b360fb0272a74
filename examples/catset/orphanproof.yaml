# `checkout` is metacontroller/metacontroller at 63f0836, with its controller in bin/.
operator:
  name: catset
  install:
    - kustomize: ./checkout/manifests/production
    - kustomize: ./checkout/examples/catset/v1
  controllers:
    - statefulSet: metacontroller/metacontroller
      entrypoint: [./checkout/bin/metacontroller]
    # The server reads its hooks from the volume below /node.
    - deployment: metacontroller/catset-controller
      entrypoint: [sh, -c, "(cd /node && exec node) < checkout/examples/nodejs/server.js"]
samples:
  - owner: cats.yaml
    sibling: sibling.yaml
    ready: {field: status.readyReplicas, equals: 1}
