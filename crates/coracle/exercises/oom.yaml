title: Exit code 137
task: |
  The containers of `web` die as they start, again and again, and leave nothing in their logs.
  Make them serve, with a memory limit. The annotation `simulate-memory-mebibytes` plays the program's part, so leave it alone.
moral: >-
  The kernel kills a container that goes over its memory limit, with no time for last words.
  The sign is `OOMKilled` in its last state, and 137 is 128 plus SIGKILL.
solution: |
  kubectl set resources deployment/web --limits=memory=256Mi
simulated: 1
keep:
- {field: /spec/template/metadata/annotations/coracle.local~1simulate-memory-mebibytes, rule: You cannot change what the program needs.}
- {field: /spec/template/spec/containers/0/resources/limits/memory, any: true, rule: The container must keep a memory limit.}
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
      annotations: {coracle.local/simulate-memory-mebibytes: "200"}
    spec:
      containers:
      - name: app
        image: coracle.local/hello
        resources: {limits: {memory: 128Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
