title: The front door leads nowhere
task: |
  The pods of `web` are ready and their Service answers, but requests for `web.localhost` get an error from the Ingress.
  Make the Ingress reach them.
moral: An Ingress names a Service and one of the Service's own ports, not the pod's. The API checks neither.
solution: |
  kubectl patch ingress/web --type=json \
    -p '[{"op": "replace", "path": "/spec/rules/0/http/paths/0/backend/service/name", "value": "web"}]'
keep:
- {kind: Ingress, field: /spec/rules/0/host, rule: The Ingress must keep its rule for web.localhost.}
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
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  rules:
  - host: web.localhost
    http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web-svc, port: {number: 80}}}}]}
