apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: storefront
  labels: {team: shop}
spec:
  selector: {matchLabels: {app: storefront}}
  endpoints: [{port: web}]
