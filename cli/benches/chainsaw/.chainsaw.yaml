apiVersion: chainsaw.kyverno.io/v1alpha2
kind: Configuration
metadata:
  name: core
spec:
  execution: {parallel: 4}
  timeouts: {apply: 30s, assert: 30s, cleanup: 60s, delete: 30s, error: 30s, exec: 30s}
