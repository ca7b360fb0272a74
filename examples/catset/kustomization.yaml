resources:
  - checkout/manifests/production
  - checkout/examples/catset/v1
# The local cluster has no DNS.
patches:
  - target: {kind: CompositeController}
    patch: |
      - {op: replace, path: /spec/hooks/sync/webhook/url, value: "http://127.0.0.1/sync"}
      - {op: replace, path: /spec/hooks/finalize/webhook/url, value: "http://127.0.0.1/sync"}
