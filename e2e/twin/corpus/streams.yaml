kind: Story
covers:
  a log is read whole, by its last lines, by bytes, with times, and since a time: 1
  a log and a command, over a plain WebSocket: 2
  the API server's proxy reaches a pod and a Service, by each method, scheme and port, with a path or none: 3
prelude: |
  here=/api/v1/namespaces/$TWIN_NAMESPACE
  # Runs a kubectl that must fail, and prints its error and its exit code.
  failing() { kubectl "$@" 2>&1 || echo "exit $?"; }
neverStart: [waiting]
steps:
- run: kubectl wait pod/talker pod/server --for=condition=Ready --timeout=2m
- run: |
    kubectl logs talker | xargs
    kubectl logs talker --tail=1
    kubectl logs talker --limit-bytes=2; echo
    kubectl logs talker --tail=1 --timestamps | sed -E 's/^[0-9-]{10}T[0-9:.]+Z /at a time: /'
    kubectl logs talker --since=1s | wc -l
    kubectl logs talker --since=24h | wc -l
    kubectl logs talker --since-time=2000-01-01T00:00:00Z | wc -l
  prints: |
    one two three
    three
    on
    at a time: three
    0
    3
    3
- run: timeout 60 kubectl logs ended --follow
  prints: the end
- run: e2e app websocket binary.k8s.io $here/pods/talker/log | xargs
  prints: "0: one two three"
- run: |
    for protocol in channel.k8s.io v4.channel.k8s.io; do
      e2e app websocket $protocol "$here/pods/talker/exec?stdout=1&stderr=1&command=sh&command=-c&command=hostname%3Becho+oh+%3E%262"
    done
  prints: |
    1: talker
    2: oh
    1: talker
    2: oh
    3: {"metadata":{},"status":"Success"}
- run: |
    for websockets in true false; do
      export KUBECTL_REMOTE_COMMAND_WEBSOCKETS=$websockets
      echo "a b&c" | kubectl exec -i talker -- sh -c 'cat; echo "$1"' - '?d=/../ é'
      failing exec talker -- sh -c 'exit 7'
    done
  prints: |
    a b&c
    ?d=/../ é
    command terminated with exit code 7
    exit 7
    a b&c
    ?d=/../ é
    command terminated with exit code 7
    exit 7

# A kubelet's errors must name the pod as its owner knows it.
- run: kubectl get pod waiting -o jsonpath='{..waiting.reason}'
  prints: ErrImageNeverPull
- run: failing logs waiting
- run: failing logs talker --previous

- run: |
    for target in pods/server pods/server:8081 pods/http:server:8081 pods/https:server:8443 \
        services/server:first services/http:server:second services/server:81 services/https:server:secure; do
      kubectl get --raw $here/$target/proxy/
    done
    kubectl get --raw $here/pods/server/proxy/page | sed "s|$here||"
  prints: |
    server 8080 GET /
    server 8081 GET /
    server 8081 GET /
    server 8443 GET /
    server 8080 GET /
    server 8081 GET /
    server 8081 GET /
    server 8443 GET /
    <a href="/pods/server/proxy/next">next</a>
- run: |
    for target in pods/server services/server:first; do
      for method in GET HEAD POST PUT PATCH DELETE OPTIONS; do
        echo $(e2e app request $method $here/$target/proxy/a/b) / $(e2e app request $method "$here/$target/proxy?c=d" | sed "s|$here/$target||")
      done
    done | sort | uniq -c | sed 's/^ *//'
  prints: |
    2 200 / 301 /proxy/?c=d
    2 200 server 8080 DELETE /a/b / 200 server 8080 DELETE /?c=d
    2 200 server 8080 GET /a/b / 301 /proxy/?c=d
    2 200 server 8080 OPTIONS /a/b / 200 server 8080 OPTIONS /?c=d
    2 200 server 8080 PATCH /a/b / 200 server 8080 PATCH /?c=d
    2 200 server 8080 POST /a/b / 200 server 8080 POST /?c=d
    2 200 server 8080 PUT /a/b / 200 server 8080 PUT /?c=d
---
{apiVersion: v1, kind: Secret, metadata: {name: tls}, data: {tls.crt: $TWIN_CERTIFICATE, tls.key: $TWIN_KEY}}
---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata: {name: talker}
  spec: {enableServiceLinks: false, containers: [{name: app, image: "app:1", args: ["echo one; echo two; echo three; exec sleep inf"]}]}
- {apiVersion: v1, kind: Pod, metadata: {name: ended}, spec: {restartPolicy: Never, containers: [{name: app, image: "app:1", args: [echo the end]}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: waiting}, spec: {containers: [{name: app, image: "none:1", imagePullPolicy: Never}]}}
- apiVersion: v1
  kind: Pod
  metadata: {name: server, labels: {app: server}}
  spec:
    enableServiceLinks: false
    volumes: [{name: tls, secret: {secretName: tls}}]
    containers:
    - name: app
      image: e2e:1
      args: [--tls=/tls]
      ports: [{name: first, containerPort: 8080}, {name: secure, containerPort: 8443}]
      volumeMounts: [{name: tls, mountPath: /tls}]
      readinessProbe: {tcpSocket: {port: 8443}, periodSeconds: 2, timeoutSeconds: 30}
- apiVersion: v1
  kind: Service
  metadata: {name: server}
  spec:
    selector: {app: server}
    ports: [{name: first, port: 80, targetPort: first}, {name: second, port: 81, targetPort: 8081}, {name: secure, port: 443, targetPort: secure}]
