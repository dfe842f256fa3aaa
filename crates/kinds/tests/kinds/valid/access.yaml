apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: pod-reader}
rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "shop:health"}
rules: [{nonResourceURLs: [/healthz], verbs: [get]}]
aggregationRule: {clusterRoleSelectors: [{matchLabels: {team: shop}}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: readers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pod-reader}
subjects: [{kind: User, name: fabio}, {kind: ServiceAccount, name: default}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: health}
roleRef: {kind: ClusterRole, name: "shop:health"}
subjects: [{kind: Group, apiGroup: rbac.authorization.k8s.io, name: shop}, {kind: ServiceAccount, namespace: shop, name: default}]
---
apiVersion: certificates.k8s.io/v1
kind: CertificateSigningRequest
metadata: {name: fabio}
spec:
  signerName: example.com/people
  expirationSeconds: 3600
  usages: [client auth]
  request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlIYU1JR0JBZ0VBTUI4eERUQUxCZ05WQkFvTUJITm9iM0F4RGpBTUJnTlZCQU1NQldaaFltbHZNRmt3RXdZSApLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFbXBkRFNBbTBrQzFNaVdleFhXb2NtTzRaT2hGQzdycVZOMm43CmpONGZiNTgrREVUV1RwVzVUdE1tSXZ5b0lyRjdlMStRQ25LQ3VZSzNWeUxObGR5S1RhQUFNQW9HQ0NxR1NNNDkKQkFNQ0EwZ0FNRVVDSVFEVDhpcXNkblV6Umh1YXVnOEt4U2hxdUNodUtkQnkvN3ppMnExTk9xdCtSZ0lnUzZsVQpjdU5MNER0dExmdnE0UFlVbEdCN3BWMHYxS0oydUl4d1dkN3l6eEU9Ci0tLS0tRU5EIENFUlRJRklDQVRFIFJFUVVFU1QtLS0tLQo=
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: injector}
webhooks:
- name: inject.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  timeoutSeconds: 5
  failurePolicy: Ignore
  clientConfig: {service: {namespace: shop, name: injector, path: /inject, port: 8443}}
  namespaceSelector: {matchLabels: {inject: always}}
  matchConditions: [{name: named, expression: has(object.metadata.name)}]
  rules: [{operations: [CREATE], apiGroups: [example.com], apiVersions: [v1], resources: [widgets], scope: Namespaced}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: checker}
webhooks:
- {name: check.example.com, admissionReviewVersions: [v1], sideEffects: NoneOnDryRun, matchPolicy: Exact, clientConfig: {url: "https://localhost/check"}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: teams}
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{operations: [CREATE], apiGroups: [example.com], apiVersions: [v1], resources: [widgets], resourceNames: [main]}]
  variables: [{name: labels, expression: object.metadata.labels}]
  validations: [{expression: "'team' in variables.labels", message: needs a team, messageExpression: "'no team'", reason: Forbidden}]
  auditAnnotations: [{key: seen, valueExpression: "'yes'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: teams}
spec:
  policyName: teams
  validationActions: [Deny, Audit]
  paramRef: {name: teams, namespace: shop, parameterNotFoundAction: Deny}
  matchResources: {objectSelector: {matchLabels: {app: web}}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: shop}
spec:
  matchingPrecedence: 500
  distinguisherMethod: {type: ByUser}
  priorityLevelConfiguration: {name: shop}
  rules:
  - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: shop, name: web}}, {kind: Group, group: {name: shop}}]
    resourceRules: [{verbs: [get], apiGroups: [""], resources: [pods], namespaces: [shop]}]
    nonResourceRules: [{verbs: [get], nonResourceURLs: [/healthz]}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: shop}
spec:
  type: Limited
  limited: {nominalConcurrencyShares: 5, lendablePercent: 10, limitResponse: {type: Queue, queuing: {queues: 16, handSize: 4, queueLengthLimit: 10}}}
