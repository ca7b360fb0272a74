apiVersion: kro.run/v1alpha1
kind: Note
metadata:
  name: reminder
spec:
  text: Water the plants.
