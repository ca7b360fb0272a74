apiVersion: v1
kind: ConfigMap
metadata:
  name: original
data: {colour: green}
