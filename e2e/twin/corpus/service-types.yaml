# No node port is given, since both twins' are ports of one node.
kind: Story
covers:
  a node port leads to a Service's pods, as its name and its cluster IP do: 1
  an ExternalName Service becomes one with a cluster IP or a node port, and the reverse: 4
  a client stays with one pod, by cluster IP and by node port, until that is switched off and on: 4
prelude: |
  service() { kubectl get service $1 -o jsonpath="$2"; }
  cluster_ip() { service $1 '{.spec.clusterIP}'; }
  node_port() {
    node=$(kubectl get node real-node -o jsonpath='{.status.addresses[?(@.type=="InternalIP")].address}')
    echo $node:$(service $1 '{.spec.ports[0].nodePort}')
  }
  change() { kubectl patch service $1 --type=merge -p "{\"spec\": {$2}}"; }

  # Prints how many pods answer the client at each address. It fails if any request does.
  pods_at() {
    kubectl exec client -- sh -ec '
      for address; do
        answers=$(for _ in $(seq 30); do timeout 5 wget -qO- $address || exit; done)
        echo "$answers" | sort -u | wc -l
      done | xargs' - "$@"
  }
steps:
- run: kubectl wait pods --all --for=condition=Ready --timeout=2m
- run: pods_at open $(cluster_ip open) $(node_port open) $(node_port balanced) inner
  prints: 3 3 3 3 3

- &affinity
  run: pods_at sticky $(cluster_ip sticky) sticky-open $(node_port sticky-open)
  prints: 1 1 1 1
- run: |
    for each in sticky sticky-open; do change $each '"sessionAffinity": "None"'; done
- {<<: *affinity, prints: 3 3 3 3}
- run: |
    for each in sticky sticky-open; do change $each '"sessionAffinity": "ClientIP"'; done
- *affinity

- run: |
    domain=$(kubectl exec client -- awk '/^search/ {print $2}' /etc/resolv.conf)
    for each in inner open; do change $each '"type": "ExternalName", "externalName": "sticky.'$domain'"'; done
    change to-inner '"type": "ClusterIP", "externalName": null'
    change to-open '"type": "NodePort", "externalName": null'
    change balanced '"type": "ClusterIP"'
- run: pods_at to-inner $(cluster_ip to-inner) to-open $(cluster_ip to-open) $(node_port to-open) balanced
  prints: 3 3 3 3 3 3
# Both names now lead to the Service with affinity, and they have no address or node port of their own.
- run: |
    pods_at inner open
    for each in inner open; do service $each '[{.spec.clusterIP}{..nodePort}]'; done
  prints: |
    1 1
    [][]
---
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Service, metadata: {name: inner}, spec: &web {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}}
- {apiVersion: v1, kind: Service, metadata: {name: open}, spec: {<<: *web, type: NodePort}}
- {apiVersion: v1, kind: Service, metadata: {name: balanced}, spec: {<<: *web, type: LoadBalancer, externalTrafficPolicy: Local}}
- {apiVersion: v1, kind: Service, metadata: {name: both-families}, spec: {<<: *web, ipFamilyPolicy: PreferDualStack}}
- {apiVersion: v1, kind: Service, metadata: {name: sticky}, spec: {<<: *web, sessionAffinity: ClientIP}}
- {apiVersion: v1, kind: Service, metadata: {name: sticky-open}, spec: {<<: *web, sessionAffinity: ClientIP, type: NodePort}}
- {apiVersion: v1, kind: Service, metadata: {name: to-inner}, spec: &alias {<<: *web, type: ExternalName, externalName: shop.example.com}}
- {apiVersion: v1, kind: Service, metadata: {name: to-open}, spec: *alias}
- {apiVersion: v1, kind: Pod, metadata: {name: client}, spec: {enableServiceLinks: false, containers: [{name: app, image: "app:1"}]}}
- apiVersion: v1
  kind: Pod
  metadata: {name: one, labels: {app: web}}
  spec: &server
    enableServiceLinks: false
    containers: [{name: app, image: "e2e:1", readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2, timeoutSeconds: 30}}]
- {apiVersion: v1, kind: Pod, metadata: {name: two, labels: {app: web}}, spec: *server}
- {apiVersion: v1, kind: Pod, metadata: {name: three, labels: {app: web}}, spec: *server}
