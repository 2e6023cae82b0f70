kind: Story
covers:
  the hosts file, with aliases, on the node's network, or mounted over: 3
  names for the cluster, Services, host names and subdomains, whole and in part: 6
  a pod's own DNS settings: 1
  HTTP and UDP reach a pod from another, and from the node: 4
  a Service's endpoints follow its pods: 2
steps:
- run: kubectl wait pods --all --for=condition=Ready --timeout=2m
- in: client/app
  run: wget -qO- one.web/etc/hostname
  prints: one
- in: client/app
  run: |
    domain=$(sed -n 's/^search \([^ ]*\).*/\1/p' /etc/resolv.conf)
    for name in one.web web ordinary alias; do nslookup -type=a $name.$domain | sed 1,3d; done
    nslookup -type=srv _http._tcp.web.$domain | sed 1,3d
- run: |
    busybox wget -qO- $(kubectl get pod server -o jsonpath='{.status.podIP}')/etc/hostname
    busybox nslookup -type=txt echo $(kubectl get pod udp -o jsonpath='{.status.podIP}') | grep Address
- run: kubectl get pod udp -o jsonpath='{.status.podIP}' | xargs -I{} kubectl run asks --image=app:1 --restart=Never -- 'nslookup -type=txt echo. {} | grep Address'
- run: kubectl wait pod/asks --for=jsonpath='{.status.phase}'=Succeeded --timeout=2m
- run: kubectl get endpointslices -o jsonpath='{range .items[*]}{.ports[*].port} {.endpoints}{"\n"}{end}'
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {clusterIP: None, selector: {app: web}, ports: [{name: http, port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: ordinary}, spec: {selector: {app: web}, ports: [{port: 81, targetPort: http}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: shop.example.com}}
---
apiVersion: v1
kind: Pod
metadata: {name: server, labels: {app: web}}
spec:
  hostname: one
  subdomain: web
  containers:
  - name: app
    image: app:1
    args: [exec httpd -f -h /]
    ports: [{name: http, containerPort: 80}]
    readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 2}
---
apiVersion: v1
kind: Pod
metadata: {name: client}
spec:
  hostAliases: [{ip: 192.0.2.1, hostnames: [first, second.example.com]}]
  dnsConfig: {searches: [example.com], options: [{name: timeout, value: "3"}]}
  volumes: [{name: own, downwardAPI: {items: [{path: hosts, fieldRef: {fieldPath: metadata.name}}]}}]
  containers:
  - {name: app, image: "app:1"}
  - {name: own-hosts, image: "app:1", volumeMounts: [{name: own, mountPath: /etc/hosts, subPath: hosts}]}
---
apiVersion: v1
kind: Pod
metadata: {name: own-dns}
spec:
  dnsPolicy: None
  dnsConfig: {nameservers: [127.0.0.1], searches: [own.example.com]}
  containers: [{name: app, image: "app:1"}]
---
apiVersion: v1
kind: Pod
metadata: {name: on-the-node}
spec:
  hostNetwork: true
  dnsPolicy: ClusterFirstWithHostNet
  containers: [{name: app, image: "app:1"}]
---
apiVersion: v1
kind: Pod
metadata: {name: full}
spec:
  subdomain: web
  setHostnameAsFQDN: true
  initContainers: [{name: first, image: "app:1", args: [hostname -s]}]
  containers: [{name: app, image: "app:1"}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: udp}, data: {Corefile: ".:53 {\n whoami\n}\n"}}
---
apiVersion: v1
kind: Pod
metadata: {name: udp}
spec:
  volumes: [{name: config, configMap: {name: udp}}]
  containers:
  - name: app
    image: coredns:1
    args: [-conf, /config/Corefile]
    volumeMounts: [{name: config, mountPath: /config}]
    readinessProbe: {tcpSocket: {port: 53}, periodSeconds: 2}
