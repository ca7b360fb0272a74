apiVersion: sample.javaoperatorsdk/v1
kind: WebPage
metadata:
  name: notice
spec:
  exposed: true
  html: <html>Closed on Mondays.</html>
