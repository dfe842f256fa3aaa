title: An empty node, and no place on it
task: |
  The only node is ready and empty, and it was set aside for `web`. Still its pods are Pending.
  Make them serve. Leave the node as it is, so that it stays closed to others.
moral: A taint keeps off every pod that does not tolerate it. A toleration only permits, and does not attract.
solution: |
  kubectl patch deployment/web -p '{"spec": {"template": {"spec": {"tolerations": [{"key": "dedicated", "value": "web"}]}}}}'
simulated: 1
keep:
- {kind: Node, field: /spec/taints, rule: The node must stay closed to other pods.}
- {field: /spec/template/spec/nodeName, rule: The scheduler must place the pods.}
---
apiVersion: v1
kind: Node
metadata: {name: sim-1}
spec: {taints: [{key: dedicated, value: web, effect: NoSchedule}]}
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
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
