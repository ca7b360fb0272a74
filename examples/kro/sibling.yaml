apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: memos
spec:
  schema:
    apiVersion: v1alpha1
    kind: Memo
    spec:
      text: string
  resources:
    - id: page
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${schema.metadata.name}
        data:
          text: ${schema.spec.text}
