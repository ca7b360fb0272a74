apiVersion: notes.example.com/v1
kind: Note
metadata:
  name: reminder
spec:
  text: Clean up.
