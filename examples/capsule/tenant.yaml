apiVersion: capsule.clastix.io/v1beta2
kind: Tenant
metadata:
  name: orchard
spec:
  owners:
    - {kind: User, name: gardener}
