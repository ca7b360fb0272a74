{{- range .Values.hooks }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: notes-{{ . }}
  annotations:
    helm.sh/hook: {{ . }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  template:
    spec:
      serviceAccountName: notes-hooks
      restartPolicy: Never
      containers:
        - name: hook
          image: {{ $.Values.hookImage | default $.Values.image }}
          args: [hooks.py, {{ . }}]
{{- end }}
