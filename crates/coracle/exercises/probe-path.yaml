title: Running, and never ready
task: |
  The pods of `web` run and never restart, but the Service sends them nothing.
  Make them serve. They must keep a readiness probe that asks over HTTP.
moral: A failing readiness probe restarts nothing. It only keeps the pod out of its Service's endpoints.
solution: |
  kubectl patch deployment/web --type=json \
    -p '[{"op": "replace", "path": "/spec/template/spec/containers/0/readinessProbe/httpGet/path", "value": "/ready"}]'
keep:
- {field: /spec/template/spec/containers/0/readinessProbe/httpGet, any: true, rule: It must keep a readiness probe that asks over HTTP.}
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
        readinessProbe: {httpGet: {path: /status, port: 8080}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
