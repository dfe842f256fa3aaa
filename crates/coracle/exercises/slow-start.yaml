title: Restarted before it has begun
task: |
  `web` is a healthy program that takes eight seconds to start. Here it is restarted for ever, and never ready.
  Make it serve. Its arguments must stay as they are, and it must keep its probes.
moral: >-
  A liveness probe begins at once, and cannot tell a slow start from a hang.
  A `startupProbe` holds it off until the first success.
solution: |
  kubectl patch deployment/web -p '{"spec": {"template": {"spec": {"containers": [{"name": "app",
    "startupProbe": {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 1, "failureThreshold": 120}}]}}}}'
keep:
- {field: /spec/template/spec/containers/0/args, rule: The arguments must stay as they are.}
- {field: /spec/template/spec/containers/0/livenessProbe, any: true, rule: It must keep a liveness probe.}
- {field: /spec/template/spec/containers/0/readinessProbe, any: true, rule: It must keep a readiness probe.}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: app
        image: coracle.local/hello
        args: [--start-after=8s]
        livenessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 1, failureThreshold: 2}
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
