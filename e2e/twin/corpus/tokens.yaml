kind: Story
covers:
  the usual token works, or is not mounted: 2
  a projected token's claims, owner and mode: 1
  a pod reads its issuer's keys: 1
steps:
- run: kubectl wait pods --all --for=condition=Ready --timeout=2m
- in: plain/app
  run: |
    cd /var/run/secrets/kubernetes.io/serviceaccount
    ask="kubectl --cache-dir= -s https://kubernetes.default.svc --certificate-authority ca.crt --token $(cat token)"
    $ask auth whoami | grep -v credential-id
    $ask get --raw /openid/v1/jwks | grep -o '"alg":"[A-Z0-9]*"'
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: shy}, automountServiceAccountToken: false}
---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata: {name: plain}
  spec: &spec
    serviceAccountName: robot
    containers:
    - name: app
      image: app:1
      args: ["cat /tokens/vault >/dev/null && echo readable; exec sleep inf"]
      volumeMounts: [{name: tokens, mountPath: /tokens}]
    volumes:
    - name: tokens
      projected:
        defaultMode: 0o400
        sources:
        - serviceAccountToken: {path: vault, audience: vault, expirationSeconds: 600}
        - serviceAccountToken: {path: month, expirationSeconds: 2592000}
- {apiVersion: v1, kind: Pod, metadata: {name: root}, spec: {<<: *spec, securityContext: {runAsUser: 0}}}
- {apiVersion: v1, kind: Pod, metadata: {name: user}, spec: {<<: *spec, securityContext: {runAsUser: 1000}}}
- {apiVersion: v1, kind: Pod, metadata: {name: group}, spec: {<<: *spec, securityContext: {fsGroup: 2000}}}
- {apiVersion: v1, kind: Pod, metadata: {name: both}, spec: {<<: *spec, securityContext: {runAsUser: 1000, fsGroup: 2000}}}
- {apiVersion: v1, kind: Pod, metadata: {name: shy}, spec: {serviceAccountName: shy, containers: [{name: app, image: "app:1"}]}}
