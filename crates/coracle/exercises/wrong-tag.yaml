title: The release that never arrives
task: |
  Release 1.4.0 of `web` was published and deployed, and no container of it runs.
  Make it serve. The annotation `simulate-images` plays the registry's part, so leave it alone.
moral: >-
  The API stores any image name, and only the node finds out that it does not exist.
  `ImagePullBackOff` is the wait between tries: the reason is in the Event before it.
solution: |
  kubectl set image deployment/web app=registry.example/web:1.4.0
simulated: 1
keep:
- {field: /spec/template/metadata/annotations/coracle.local~1simulate-images, rule: You cannot change what the registry holds.}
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
      annotations: {coracle.local/simulate-images: "registry.example/web:1.4.0"}
    spec:
      containers:
      - name: app
        image: registry.example/web:v1.4.0
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
