# The samples of docs/rules.md. Those that are part of a rule have been given the rest, and tests.
version: 1
rules:
  - name: hide-cost-labels
    kind: Node
    to: virtual
    remove: ['metadata.labels["cost.example.com/*"]']

tests:
  - name: a change of price causes no write
    kind: Node
    to: virtual
    current: {metadata: {labels: {zone: a}}}
    desired: {metadata: {labels: {zone: a, cost.example.com/hourly: "0.41"}}}
    patch: {}
---
version: 1
rules:
  - name: set
    kind: Pod
    to: host
    set:
      - path: spec.nodeSelector["example.com/pool"]
        value: tenants
      - path: spec.containers[*].env[name=REGION]    # replaced, or else appended
        value: {name: REGION, value: eu}
  - name: prefix
    kind: Pod
    to: host
    rewrite:
      path: spec.containers[*].image
      prefix: {from: docker.io/, to: mirror.example.com/}
      back: status.containerStatuses[*].image
  - name: regex
    kind: Pod
    to: host
    rewrite:
      path: spec.containers[*].image
      regex: {from: '^quay\.io/(.+)$', to: 'mirror.example.com/quay/${1}'}
  - name: when
    kind: Pod
    to: host
    when:
      - {path: metadata.labels.team, in: [ml, data]}
      - {path: 'metadata.labels["vcluster.loft.sh/namespace"]', notIn: [kube-system]}
    set: {path: metadata.labels.chosen, value: "yes"}
expire:
  - name: kwok-nodes
    kind: Node
    namePrefix: kwok-node-
    when: [{path: spec.unschedulable, equals: true}]
    after: 90m

tests:
  - name: every verb acts on a new pod
    kind: Pod
    to: host
    desired:
      metadata: {labels: {team: ml}}
      spec: {containers: [{name: a, image: docker.io/a}, {name: b, image: quay.io/b}]}
    result:
      metadata: {labels: {chosen: "yes"}}
      spec:
        nodeSelector: {example.com/pool: tenants}
        containers:
          - {image: mirror.example.com/a, env: [{name: REGION, value: eu}]}
          - {image: mirror.example.com/quay/b, env: [{name: REGION, value: eu}]}

  - name: every condition must hold
    kind: Pod
    to: host
    desired: {metadata: {labels: {team: ml, vcluster.loft.sh/namespace: kube-system}}}
    result: {metadata: {labels: {chosen: null}}}

  - name: a fake node expires
    kind: Node
    object: {metadata: {name: kwok-node-1}, spec: {unschedulable: true}}
    expires: kwok-nodes

  - name: a conformance node no longer expires
    kind: Node
    object: {metadata: {name: e2e-fake-node-a}, spec: {unschedulable: true}}
    expires: false
---
version: 1
disable: [conformance-nodes]
