kind: Story
covers:
  a liveness probe that passes, by HTTP, TCP, gRPC or a command: 4
  a liveness probe that fails restarts its container, and the count only grows: 4
  a readiness probe that waits, or never passes: 2
  hooks after the start and before the end, by a command or HTTP: 5
steps:
- run: kubectl wait pod/server pod/healthy pod/grpc --for=condition=Ready --timeout=2m
- run: |
    kubectl get pod server -o jsonpath='{.status.podIP}' | xargs -I{} kubectl run hooks --image=app:1 --overrides='{"spec":{"containers":[
      {"name":"exec","image":"app:1","lifecycle":{
        "postStart":{"exec":{"command":["wget","-qO-","{}/cgi-bin/note?exec-start"]}},
        "preStop":{"exec":{"command":["wget","-qO-","{}/cgi-bin/note?exec-stop"]}}}},
      {"name":"http","image":"app:1","lifecycle":{
        "postStart":{"httpGet":{"host":"{}","port":80,"path":"/cgi-bin/note?http-start"}},
        "preStop":{"httpGet":{"host":"{}","port":80,"path":"/cgi-bin/note?http-stop"}}}}]}}'
    kubectl wait pod/hooks --for=condition=Ready --timeout=2m
    kubectl delete pod hooks
- in: server/app
  run: sort /notes | xargs
  prints: exec-start exec-stop http-start http-stop
- run: kubectl get pod sick -o jsonpath='{.status.phase} {..restartCount}'
  prints: Succeeded 1 1 1
---
apiVersion: v1
kind: Pod
metadata: {name: server}
spec:
  containers:
  - name: app
    image: app:1
    args:
    - |
      mkdir -p /www/cgi-bin; printf '#!/bin/sh\necho $QUERY_STRING >> /notes; echo' > /www/cgi-bin/note
      chmod +x /www/cgi-bin/note; exec httpd -f -h /www
    readinessProbe: {tcpSocket: {port: 80}, initialDelaySeconds: 3, periodSeconds: 2}
---
apiVersion: v1
kind: Pod
metadata: {name: healthy}
spec:
  containers:
  - name: http
    image: app:1
    args: [touch /ok; exec httpd -f -p 8080 -h /]
    ports: [{name: web, containerPort: 8080}]
    livenessProbe: {httpGet: {path: /ok, port: web}, periodSeconds: 5, timeoutSeconds: 30}
  - {name: tcp, image: "app:1", livenessProbe: {tcpSocket: {port: 8080}, periodSeconds: 5, timeoutSeconds: 30}}
  - {name: exec, image: "app:1", livenessProbe: {exec: {command: ["true"]}, timeoutSeconds: 30}}
---
apiVersion: v1
kind: Pod
metadata: {name: grpc}
spec:
  containers:
  # It is ready only once the same probe has passed.
  - {name: app, image: "e2e:1", readinessProbe: &grpc {grpc: {port: 9000}, periodSeconds: 5, timeoutSeconds: 30}, livenessProbe: *grpc}
---
apiVersion: v1
kind: Pod
metadata: {name: never-ready}
spec:
  containers: [{name: app, image: "app:1", readinessProbe: {tcpSocket: {port: 9}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: sick}
spec:
  restartPolicy: OnFailure
  volumes: [{name: state, emptyDir: {}}]
  containers:
  # Each hangs until its probe ends it, and succeeds the second time.
  - &hangs
    name: http
    image: app:1
    args: ["rm /state/$$ME 2>&- || { touch /state/$$ME; exec sleep inf; }"]
    env: [{name: ME, value: http}]
    volumeMounts: [{name: state, mountPath: /state}]
    livenessProbe: {httpGet: {port: 9}, initialDelaySeconds: 8, periodSeconds: 1, failureThreshold: 1}
  - {<<: *hangs, name: exec, env: [{name: ME, value: exec}], livenessProbe: {exec: {command: ["false"]}, initialDelaySeconds: 8, periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 30}}
  - {<<: *hangs, name: grpc, env: [{name: ME, value: grpc}], livenessProbe: {grpc: {port: 9}, initialDelaySeconds: 8, periodSeconds: 1, failureThreshold: 1}}
