cases:
- name: readiness-path
  app: {readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 2}}
  service: {}
  cause: probe-wrong-path
  says: Probe /ready
  mends: true
- name: readiness-port
  app: {readinessProbe: {httpGet: {port: 9090}, periodSeconds: 2}}
  cause: probe-wrong-port
  says: "9090"
  mends: true
- name: readiness-port-name
  app: {ports: [{name: http, containerPort: 80}], readinessProbe: {httpGet: {port: web}, periodSeconds: 2}}
  cause: probe-wrong-port
  says: no port is named web
  mends: true
- name: readiness-scheme
  app: {readinessProbe: {httpGet: {port: 80, scheme: HTTPS}, periodSeconds: 2}}
  cause: probe-wrong-port
  says: plain HTTP
  mends: true
- name: readiness-timeout
  app: {readinessProbe: {exec: {command: [sleep, "2"]}, periodSeconds: 3}}
  cause: probe-timeout
  says: timeoutSeconds of 1
  mends: true
- name: readiness-command
  app: {readinessProbe: {exec: {command: [cat, /tmp/ready]}, periodSeconds: 3}}
  cause: probe-failing
  says: /tmp/ready
- name: readiness-on-loopback
  app: {command: [httpd, -f, -p, "127.0.0.1:80"], readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 2}}
  cause: listens-on-loopback
  says: 0.0.0.0:80
- name: readiness-gate
  pod: {readinessGates: [{conditionType: example.com/registered}]}
  cause: readiness-gate
  says: example.com/registered
  mends: true
- name: selector-slip
  app: {}
  service: {selector: {app: wbe}}
  cause: selector-matches-nothing
  says: app=wbe
  mends: true
- name: selector-extra-label
  app: {}
  service: {selector: {app: web, tier: front}}
  target: svc/web
  cause: selector-matches-nothing
  says: tier=front
  mends: true
- name: service-alone
  service: {}
  target: svc/web
  cause: selector-matches-nothing
  says: only in its own
- name: no-selector
  service: {selector: null}
  target: svc/web
  cause: no-endpoints
  says: no selector
- name: target-port
  app: {}
  service: {ports: [{port: 3000}]}
  cause: wrong-target-port
  says: port 80 answers
  mends: true
- name: target-port-name
  app: {ports: [{name: http, containerPort: 80}]}
  service: {ports: [{port: 80, targetPort: web}]}
  cause: wrong-target-port
  says: http (80)
  mends: true
- name: service-protocol
  app: {ports: [{containerPort: 80}]}
  service: {ports: [{port: 80, protocol: UDP}]}
  cause: wrong-target-port
  says: UDP
  mends: true
- name: loopback
  app: {command: [httpd, -f, -p, "127.0.0.1:80"]}
  service: {}
  cause: listens-on-loopback
  says: 127.0.0.1
- name: deny-all
  app: {}
  service: {}
  objects: [{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {}}}]
  cause: network-policy
  says: NetworkPolicy closed
  mends: true
- name: policy-names-the-services-port
  app: {}
  service: {ports: [{port: 80, targetPort: 8080}]}
  objects: [{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: web}, spec: {podSelector: {}, ingress: [{ports: [{port: 80}]}]}}]
  cause: network-policy
  says: port 8080
- name: policy-peer-misspelt
  app: {}
  service: {}
  objects: [{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: web}, spec: {podSelector: {}, ingress: [{from: [{namespaceSelector: {matchLabels: {name: default}}}]}]}}]
  cause: network-policy
  says: nothing matches the peers
- name: load-balancer-class
  app: {}
  service: {type: LoadBalancer, loadBalancerClass: example.com/cloud}
  cause: load-balancer-pending
  says: example.com/cloud
- name: health-check-path
  app: {}
  service: {}
  then: [kubectl annotate svc/web service.beta.kubernetes.io/aws-load-balancer-healthcheck-path=/healthz]
  cause: health-check-path
  says: /healthz
  mends: true
- name: ingress-backend
  app: {}
  service: {}
  ingress: {defaultBackend: {service: {name: web-svc, port: {number: 80}}}}
  cause: backend-missing
  says: web-svc
- name: ingress-port
  app: {}
  service: {ports: [{port: 80, targetPort: 8080}]}
  ingress: {rules: [{host: port.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 8080}}}}]}}]}
  target: ing/web
  cause: backend-missing
  says: port 8080
  mends: true
- name: ingress-class
  app: {}
  service: {}
  ingress: {ingressClassName: absent, rules: [{host: class.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}
  target: ing/web
  cause: ingress-class
  says: IngressClass absent
  mends: true
- name: ingress-certificate
  app: {}
  service: {}
  ingress:
    tls: [{hosts: [tls.test], secretName: certificate}]
    rules: [{host: tls.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]
  target: ing/web
  cause: tls-secret-missing
  says: certificate
- name: request-for-a-missing-page
  app: {}
  service: {}
  target: deploy/web --request /absent
  cause: request-failed
