kind: Story
covers:
  traffic to a Service follows its pods as they come and go, on one port and on several: 2
  one port of a Service has TCP, UDP or both: 1
  a Service with no selector reaches one pod or two by the EndpointSlices that it is given: 2
  a front end stores a value in its database and reads it back, and both are removed: 1
prelude: |
  # Prints which pods answer at each address, and on which port. It runs in the client.
  reached() {
    for address; do
      answers=$(for _ in $(seq 20); do timeout 5 wget -qO- $address 2>&- || { echo nothing; break; }; done)
      echo $address: $(echo "$answers" | cut -d' ' -f1,2 | sort -u)
    done
  }

  # Usage: slice SERVICE PORT_NAME POD PORT
  slice() {
    kubectl create -f - <<END
  apiVersion: discovery.k8s.io/v1
  kind: EndpointSlice
  metadata: {name: $1-$2, labels: {kubernetes.io/service-name: $1}}
  addressType: IPv4
  endpoints: [{addresses: [$(kubectl get pod $3 -o jsonpath='{.status.podIP}')]}]
  ports: [{name: $2, port: $4}]
  END
  }
steps:
- run: kubectl wait pod/client pod/one --for=condition=Ready --timeout=2m
- &ask
  in: client/app
  run: reached single several:80 several:81
  prints: |
    single: one 8080
    several:80: one 8080
    several:81: nothing
- create:
  - apiVersion: v1
    kind: Pod
    metadata: {name: two, labels: {app: web}}
    spec:
      enableServiceLinks: false
      containers:
      - name: app
        image: e2e:1
        ports: [{name: second, containerPort: 8081}]
        readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2, timeoutSeconds: 30}
  <<: *ask
  prints: |
    single: one 8080 two 8080
    several:80: one 8080
    several:81: two 8081

- run: slice one-pod a one 8080; slice one-pod b one 8081; slice two-pods a one 8080; slice two-pods b two 8081
- in: client/app
  run: reached one-pod:80 one-pod:81 two-pods:80 two-pods:81
  prints: |
    one-pod:80: one 8080
    one-pod:81: one 8081
    two-pods:80: one 8080
    two-pods:81: two 8081

- &protocols
  in: client/app
  run: reached mixed:53; e2e app udp mixed:53 2>&- || echo no UDP
  prints: |
    mixed:53: one 8080
    one 8080 UDP
- run: kubectl patch service mixed --type=merge -p '{"spec":{"ports":[{"port":53,"targetPort":8080,"protocol":"TCP"}]}}'
- <<: *protocols
  prints: |
    mixed:53: one 8080
    no UDP
- run: kubectl patch service mixed --type=merge -p '{"spec":{"ports":[{"port":53,"targetPort":8080,"protocol":"UDP"}]}}'
- <<: *protocols
  prints: |
    mixed:53: nothing
    one 8080 UDP

- run: |
    shop=/api/v1/namespaces/$TWIN_NAMESPACE/services/front/proxy/cgi-bin/value
    kubectl get --raw "$shop?fruit=apples" >/dev/null
    kubectl get --raw $shop
  prints: fruit=apples
  look: true

- run: kubectl delete endpointslices --selector='kubernetes.io/service-name in (one-pod, two-pods)'; kubectl delete pod one
- <<: *ask
  prints: |
    single: two 8080
    several:80: nothing
    several:81: two 8081
- run: kubectl delete pod two; kubectl delete deployments,services --selector=part=shop
- <<: *ask
  run: reached single several:81 two-pods:81 front
  prints: |
    single: nothing
    several:81: nothing
    two-pods:81: nothing
    front: nothing
- run: kubectl get pods -o name
  prints: pod/client
---
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Service, metadata: {name: single}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}}
- apiVersion: v1
  kind: Service
  metadata: {name: several}
  spec: {selector: {app: web}, ports: [{name: a, port: 80, targetPort: first}, {name: b, port: 81, targetPort: second}]}
- apiVersion: v1
  kind: Service
  metadata: {name: mixed}
  spec: {selector: {name: one}, ports: [{name: tcp, port: 53, targetPort: 8080}, {name: udp, port: 53, targetPort: 8080, protocol: UDP}]}
- {apiVersion: v1, kind: Service, metadata: {name: one-pod}, spec: &manual {ports: [{name: a, port: 80}, {name: b, port: 81}]}}
- {apiVersion: v1, kind: Service, metadata: {name: two-pods}, spec: *manual}
- {apiVersion: v1, kind: Pod, metadata: {name: client}, spec: {enableServiceLinks: false, containers: [{name: app, image: "e2e:1"}]}}
- apiVersion: v1
  kind: Pod
  metadata: {name: one, labels: {app: web, name: one}}
  spec:
    enableServiceLinks: false
    containers:
    - name: app
      image: e2e:1
      ports: [{name: first, containerPort: 8080}]
      readinessProbe: &listens {tcpSocket: {port: 8080}, periodSeconds: 2, timeoutSeconds: 30}
- {apiVersion: v1, kind: Service, metadata: {name: front, labels: &shop {part: shop}}, spec: {selector: {app: front}, ports: [{port: 80, targetPort: 8080}]}}
- {apiVersion: v1, kind: Service, metadata: {name: database, labels: *shop}, spec: {selector: {app: database}, ports: [{port: 80, targetPort: 8080}]}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: front, labels: *shop}
  spec:
    selector: {matchLabels: {app: front}}
    template:
      metadata: {labels: {app: front}}
      spec:
        enableServiceLinks: false
        containers:
        - &script
          name: app
          image: app:1
          env: [{name: SCRIPT, value: 'timeout 10 wget -qO- database/cgi-bin/value?$QUERY_STRING'}]
          args:
          - |
            mkdir -p /www/cgi-bin; printf '#!/bin/sh\necho; %s' "$SCRIPT" >/www/cgi-bin/value
            chmod +x /www/cgi-bin/value; exec httpd -f -p 8080 -h /www
          readinessProbe: *listens
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: database, labels: *shop}
  spec:
    selector: {matchLabels: {app: database}}
    template:
      metadata: {labels: {app: database}}
      spec:
        enableServiceLinks: false
        containers: [{<<: *script, env: [{name: SCRIPT, value: '[ -z "$QUERY_STRING" ] || echo $QUERY_STRING >/value; cat /value'}]}]
