apiVersion: bitnami.com/v1alpha1
kind: SealedSecret
metadata:
  name: login
spec:
  # Each cluster gets a new key, so nothing can be sealed beforehand.
  encryptedData: {}
  template:
    data: {user: guest}
