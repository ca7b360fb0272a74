# `checkout` is metacontroller/metacontroller at 63f0836, with its controller in bin/. The hook listens on port 80.
operator:
  name: catset
  install:
    - kustomize: .
  controllers:
    - statefulSet: metacontroller/metacontroller
      run: ./checkout/bin/metacontroller --metrics-address=0 --health-probe-bind-address=0
    - deployment: metacontroller/catset-controller
      run:
        - sh
        - -c
        - cp checkout/examples/nodejs/server.js "$ORPHANPROOF_POD_ROOT/node" && cd "$ORPHANPROOF_POD_ROOT/node" && exec node server.js
samples:
  - owner: cats.yaml
    sibling: sibling.yaml
    ready: {field: status.readyReplicas, equals: 1}
