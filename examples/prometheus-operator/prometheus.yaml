apiVersion: monitoring.coreos.com/v1
kind: Prometheus
metadata:
  name: metrics
spec:
  serviceMonitorSelector: {matchLabels: {team: shop}}
