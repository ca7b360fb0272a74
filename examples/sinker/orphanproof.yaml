# `checkout` is influxdata/sinker at 0a23918, with its controller in bin/.
operator:
  name: sinker
  install:
    - kustomize: ./checkout/manifests
  controllers:
    - entrypoint: [./checkout/bin/sinker]
samples:
  - owner: sync.yaml
    needs: [source.yaml]
    sibling: other-sync.yaml
    produces: [{kind: ConfigMap}]
    changes: [{name: retarget, patch: {spec: {target: {resourceRef: {name: moved}}}}}]
    neverReady: {spec: {source: {resourceRef: {name: missing}}}}
