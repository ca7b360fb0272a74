apiVersion: apps/v1
kind: Deployment
metadata: {name: notes}
spec:
  selector:
    matchLabels: {app: notes}
  template:
    metadata:
      labels: {app: notes, version: "{{ .Chart.Version }}"}
    spec:
      serviceAccountName: notes
      terminationGracePeriodSeconds: 2
      volumes: [{name: pages, emptyDir: {}}]
      initContainers:
        - name: render
          image: {{ .Values.image }}
          command: [sh, -c, "[ ! -e /etc/debian_version ] && id -un >/var/run/pages/$(id -un)"]
          volumeMounts: [{name: pages, mountPath: /var/run/pages}]
      containers:
        - name: manager
          image: {{ .Values.image }}
          env: [{name: LEAKS, value: "{{ .Values.leaks }}"}]
          # The sidecar serves what the init container wrote, so this passes only if all three are one Pod.
          readinessProbe:
            httpGet: {path: /nobody, port: 8000}
            periodSeconds: 1
        - name: sidecar
          image: {{ .Values.image }}
          args: [-m, http.server, "8000"]
          workingDir: /pages
          volumeMounts: [{name: pages, mountPath: /pages}]
