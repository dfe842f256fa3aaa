title: The third replica
task: |
  Two nodes have 2 CPUs each, and the three replicas of `web` need less than 4 between them. Yet one never starts.
  Make all three serve, without scaling down. Each must still request some CPU.
moral: >-
  A pod must fit on one node, and the scheduler counts requests, not use.
  In a rolling update, the first new pod must also fit beside the old ones.
solution: |
  kubectl set resources deployment/web --requests=cpu=600m
simulated: 2
flags: ["--simulated-node-size=cpu=2,memory=4Gi,pods=20"]
keep:
- {field: /spec/template/spec/containers/0/resources/requests/cpu, any: true, rule: Each pod must still request some CPU.}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations: {coracle.local/simulate-cpu-millis: "250", coracle.local/simulate-memory-mebibytes: "300"}
    spec:
      containers:
      - name: app
        image: coracle.local/hello
        resources: {requests: {cpu: 1200m, memory: 512Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
