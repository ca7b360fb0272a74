apiVersion: fleet.cattle.io/v1alpha1
kind: Bundle
metadata:
  name: greeting
spec:
  resources:
    - name: greeting.yaml
      content: |
        {apiVersion: v1, kind: ConfigMap, metadata: {name: greeting}, data: {text: hello}}
  targets:
    - clusterName: edge
