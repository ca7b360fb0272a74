# Runs a shard in each Pod, on a control plane inside that Pod. `collect` merges the reports.
apiVersion: batch/v1
kind: Job
metadata:
  name: orphanproof
spec:
  completionMode: Indexed
  # Keep SHARDS, below, the same.
  completions: 2
  parallelism: 2
  # A shard that fails is not tried again, and does not stop the others.
  backoffLimitPerIndex: 0
  activeDeadlineSeconds: 7200
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: amd64}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: run
          image: &image orphanproof-project:dev
          env:
            - {name: SHARDS, value: "2"}
          # Flags for `orphanproof run`.
          args: [--profile=core]
          command:
            - sh
            - -c
            - |
              orphanproof run --shard "$((JOB_COMPLETION_INDEX + 1))/$SHARDS" --out /tmp/out "$@"
              echo $? >/tmp/status
              cd /tmp/out && test -e report.json && tar -czf /tmp/out.tgz . || exit
              # A node keeps 10 MiB of a log by default, and base64 and the log's own format need room.
              if test "$(wc -c </tmp/out.tgz)" -gt 4000000; then
                echo "The journals and logs are too large to send; only the report is."
                tar -czf /tmp/out.tgz report.json
              fi
            - sh
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext: &restricted
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts: &mounts
            - {name: scratch, mountPath: /tmp}
      containers:
        # Its log is the output folder, so the Job needs no shared storage. It exits as the shard did.
        - name: report
          image: *image
          command: [sh, -c, 'base64 -w 4096 /tmp/out.tgz && read -r status </tmp/status && exit "$status"']
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 64Mi}
          securityContext: *restricted
          volumeMounts: *mounts
      volumes:
        - {name: scratch, emptyDir: {}}
