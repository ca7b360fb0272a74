apiVersion: fleet.cattle.io/v1alpha1
kind: GitRepo
metadata:
  name: site
spec:
  # Nothing fetches it: git-job.sh stands in for the Job that would.
  repo: http://127.0.0.1/site.git
  targets:
    - clusterName: edge
