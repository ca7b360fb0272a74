apiVersion: trust.cert-manager.io/v1alpha1
kind: Bundle
metadata:
  name: roots
spec:
  sources:
    # Kubernetes puts the cluster's own CA into every namespace.
    - configMap: {name: kube-root-ca.crt, key: ca.crt}
  target:
    configMap: {key: roots.pem}
