title: Pods that come and go
task: |
  Each pod of `web` fills its cache, and is gone before it is ready. Then another takes its place.
  Make one stay and serve. Its arguments must stay as they are, and so must some bound on its cache.
moral: >-
  A `sizeLimit` does not make writes fail. The node measures now and then, and evicts the whole pod.
  Evicted pods stay listed, with the reason in their status.
solution: |
  kubectl patch deployment/web -p '{"spec": {"template": {"spec": {"volumes": [{"name": "cache", "emptyDir": {"sizeLimit": "16Mi"}}]}}}}'
flags: [--housekeeping-interval=3s]
keep:
- {field: /spec/template/spec/containers/0/args, rule: The arguments must stay as they are.}
- {field: /spec/template/spec/containers/0/volumeMounts, rule: The cache must stay in its volume.}
- {field: /spec/template/spec/volumes/0/emptyDir/sizeLimit, any: true, rule: The cache must keep a bound.}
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
      volumes: [{name: cache, emptyDir: {sizeLimit: 4Mi}}]
      containers:
      - name: app
        image: coracle.local/hello
        args: [--write-file=/cache/pages, --write-size=6Mi, --start-after=8s]
        volumeMounts: [{name: cache, mountPath: /cache}]
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
