# Tells the host's cost reports whom to bill. The annotation follows the labels while the pod runs.
version: 1

rules:
  - name: bill-by-team
    reason: A pod's own label wins over its namespace's.
    kind: Pod
    to: host
    set:
      path: metadata.annotations["example.com/team"]
      # With neither label the value is empty, and nothing is set.
      expression: source.metadata.labels[?'team'].or(namespaceObject.metadata.labels[?'team'])

  - name: bill-ml-as-research
    kind: Pod
    to: host
    # Without `of: source`, this would read the host's namespace.
    when: [{path: metadata.namespace, of: source, equals: ml}]
    set: {path: 'metadata.annotations["example.com/budget"]', value: research}

tests:
  # `pod` is a manifest as the tenant writes it.
  - name: a pod's own team
    pod:
      metadata: {namespace: ml, labels: {team: vision}}
      spec: &spec
        containers: [{name: app, image: "example.com/app:1"}]
    namespaceObject: {metadata: {labels: {team: platform}}}
    result:
      metadata:
        annotations: {example.com/team: vision, example.com/budget: research}

  - name: a Deployment in a team's namespace
    pod:
      kind: Deployment
      metadata: {name: web, namespace: shop}
      spec: {template: {spec: *spec}}
    namespaceObject: {metadata: {labels: {team: platform}}}
    result:
      metadata:
        annotations: {example.com/team: platform, example.com/budget: null}

  - name: no team at all
    pod: {spec: *spec}
    result: {metadata: {annotations: {example.com/team: null}}}
