title: Placed, but never started
task: |
  The pods of `web` have a node, but their containers are never made.
  Make them serve. They must still get the database's password from the Secret.
moral: >-
  References are checked on the node, when the container is made, and not when you apply.
  The pod waits, and starts by itself once the key is there.
solution: |
  kubectl set env deployment/web --from=secret/db --keys=db-password
simulated: 1
keep:
- {field: /spec/template/spec/containers/0/env/0/valueFrom/secretKeyRef/name, rule: The password must come from the Secret.}
- {field: /spec/template/spec/containers/0/env/0/valueFrom/secretKeyRef/optional, rule: The password is not optional.}
---
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {db-password: correct-horse}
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
        env: [{name: DB_PASSWORD, valueFrom: {secretKeyRef: {name: db, key: db_password}}}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
