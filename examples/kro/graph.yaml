apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: notes
spec:
  schema:
    apiVersion: v1alpha1
    kind: Note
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
