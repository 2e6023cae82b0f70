# Says what the host's copies of ConfigMaps and Secrets have besides their data, and refuses some.
version: 1

rules:
  - name: pass-the-team
    kind: ConfigMap
    to: host
    pass: ['metadata.labels["team.example.com/*"]']

  - name: no-backup-of-copies
    reason: The virtual cluster's own backup has the originals.
    kind: Secret
    to: host
    set: {path: 'metadata.labels["velero.io/exclude-from-backup"]', value: true}

  - name: type-for-a-flex-volume
    reason: A kubelet gives a FlexVolume driver only a Secret whose type is the driver's name.
    kind: Secret
    to: host
    when: [{path: type, of: source, equals: example.com/cifs}]
    pass: type

  - name: restricted-data-stays
    kind: Secret
    to: host
    when: [{path: metadata.labels.classification, of: source, equals: restricted}]
    deny: Restricted data may not leave the virtual cluster.

tests:
  - name: only the team's labels pass
    kind: ConfigMap
    to: host
    source: {metadata: {labels: {team.example.com/name: shop, grafana_dashboard: "1"}}}
    result: {metadata: {labels: {team.example.com/name: shop, grafana_dashboard: null}}}

  - name: a driver's Secret
    kind: Secret
    to: host
    source: {type: example.com/cifs}
    result: {type: example.com/cifs, metadata: {labels: {velero.io/exclude-from-backup: "true"}}}

  - name: restricted data
    kind: Secret
    to: host
    source: {metadata: {labels: {classification: restricted}}}
    denied: restricted-data-stays
