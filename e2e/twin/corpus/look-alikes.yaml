# These pods print and are named what could be mistaken for a difference.
kind: Story
steps:
- run: kubectl wait pod/prints --for=jsonpath='{.status.phase}'=Succeeded --timeout=2m
- run: kubectl wait pod/web.v1 --for=condition=Ready --timeout=2m; kubectl rollout status deployment --timeout=3m >/dev/null
- in: web.v1/app
  run: hostname; cat /etc/hosts /about/annotations
---
apiVersion: v1
kind: Pod
metadata:
  name: web.v1
  labels: {release: stable}
  annotations: {build: two, builder: john-doe}
spec:
  volumes: [{name: about, downwardAPI: {items: [{path: annotations, fieldRef: {fieldPath: metadata.annotations}}]}}]
  topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: &stable {matchLabels: {release: stable}}}
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: none}}, namespaceSelector: {matchLabels: {team: a}}}
      preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: *stable, namespaces: [other]}}
  containers:
  - name: app
    image: app:1
    args: ["hostname; cat /etc/hosts; while :; do cat /about/annotations; echo; sleep 3 & wait; done"]
    volumeMounts: [{name: about, mountPath: /about}]
---
apiVersion: v1
kind: Pod
metadata: {name: prints}
spec:
  restartPolicy: Never
  subdomain: web
  setHostnameAsFQDN: true
  hostAliases: [{ip: 192.0.2.1, hostnames: [localhost.localdomain]}]
  dnsConfig: {options: [{name: timeout, value: "3"}, {name: attempts, value: "2"}]}
  volumes: [{name: about, downwardAPI: {items: [{path: annotations, fieldRef: {fieldPath: metadata.annotations}}]}}]
  containers:
  - name: app
    image: app:1
    # These are the addresses of the host's API server and DNS.
    env: [{name: NO_PROXY, value: "10.96.0.1,10.96.0.10"}]
    volumeMounts: [{name: about, mountPath: /about}]
    args:
    - |
      hostname; hostname -f; date; date -Iseconds; date +%s; echo warning >&2; env; ls -A /about
      cat /etc/resolv.conf /about/annotations /var/run/secrets/kubernetes.io/serviceaccount/token
      tee /dev/termination-log < /etc/hosts
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api.v2-with-a-name-so-long-that-the-api-server-cuts-it-for-its-pods}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec: {containers: [{name: app, image: "app:1", args: [echo I am on-$HOSTNAME; exec sleep inf]}]}
