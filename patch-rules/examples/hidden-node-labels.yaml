# Keeps what the host's nodes cost, and which account they are in, from tenants.
version: 1

rules:
  - name: hide-cost-labels
    reason: Prices and accounts are the platform team's business.
    kind: Node
    to: virtual
    remove:
      # A `*` at the end of a quoted key matches every key that begins so.
      - metadata.labels["cost.example.com/*"]
      - metadata.labels["karpenter.sh/capacity-type"]
      - metadata.annotations["billing.example.com/account"]

tests:
  - name: a node is created without them
    kind: Node
    to: virtual
    desired:
      metadata:
        labels: {kubernetes.io/os: linux, cost.example.com/hourly: "0.38", karpenter.sh/capacity-type: spot}
        annotations: {billing.example.com/account: "0042"}
    result:
      metadata:
        labels: {kubernetes.io/os: linux, cost.example.com/hourly: null, karpenter.sh/capacity-type: null}
        annotations: {billing.example.com/account: null}

  - name: a node that was mirrored before the rule loses them
    kind: Node
    to: virtual
    current: &labelled
      metadata: {labels: {kubernetes.io/os: linux, cost.example.com/hourly: "0.38"}}
    desired: *labelled
    patch: {metadata: {labels: {cost.example.com/hourly: null}}}

  - name: a change of price causes no write
    kind: Node
    to: virtual
    current: {metadata: {labels: {kubernetes.io/os: linux}}}
    desired: {metadata: {labels: {kubernetes.io/os: linux, cost.example.com/hourly: "0.41"}}}
    patch: {}
