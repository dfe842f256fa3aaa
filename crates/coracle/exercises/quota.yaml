title: Three wanted, two made
task: |
  The Deployment `web` asks for three replicas, and only two pods exist.
  Make all three serve. The namespace's own settings belong to another team, so change only the Deployment.
moral: >-
  A pod that the API refuses leaves nothing to describe: the refusal is on the ReplicaSet.
  A quota counts what pods request, not what they use.
solution: |
  kubectl set resources deployment/web --requests=cpu=300m
simulated: 1
keep:
- {kind: ResourceQuota, field: /spec, rule: The quota belongs to another team.}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: team}
spec: {hard: {requests.cpu: "1"}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  strategy: {type: Recreate}
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: app
        image: coracle.local/hello
        resources: {requests: {cpu: 500m}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
