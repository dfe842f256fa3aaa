title: The pipeline cannot deploy
task: |
  A pipeline, which is the user `ci`, keeps trying to apply the Deployment `web`, and it never appears.
  You are the administrator. Let the pipeline deploy, but give it no more than it needs: it must not read Secrets.
moral: >-
  A rule grants verbs on a resource of one API group, and Deployments are in `apps`.
  `kubectl auth can-i patch deployments --as ci` asks the API itself.
solution: |
  kubectl patch role deployer --type=json -p '[{"op": "replace", "path": "/rules/0/apiGroups", "value": ["apps"]}]'
simulated: 1
deployer: ci
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: deployer}
rules: [{apiGroups: [""], resources: [deployments], verbs: [get, create, patch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: deployer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: deployer}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: ci}]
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
