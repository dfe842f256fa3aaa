title: All ready, and nobody answers
task: |
  Every pod of `web` is ready, and `kubectl rollout status` is content. Requests to the Service `web` are refused.
  Make the Service reach the pods.
moral: >-
  Nothing checks that a selector matches: a Service with no pods is no error.
  `kubectl get endpointslices` shows whom it really leads to.
solution: |
  kubectl set selector service/web app=web
simulated: 1
keep:
- {kind: Service, field: /spec/selector, any: true, rule: The Service must keep a selector.}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: app
        image: coracle.local/hello
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: wbe}, ports: [{port: 80, targetPort: 8080}]}
