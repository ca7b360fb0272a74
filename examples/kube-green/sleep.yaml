apiVersion: kube-green.com/v1alpha1
kind: SleepInfo
metadata:
  name: nap
spec:
  # Due every minute, so that the operator acts at once.
  weekdays: "*"
  sleepAt: "*:*"
