apiVersion: ctl.enisoc.com/v1
kind: CatSet
metadata:
  name: tabby
spec:
  serviceName: tabby
  replicas: 1
  selector: {matchLabels: {app: tabby}}
  template:
    metadata: {labels: {app: tabby}}
    spec:
      containers: [{name: server, image: server}]
  volumeClaimTemplates:
    - metadata: {name: data, labels: {app: tabby}}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
