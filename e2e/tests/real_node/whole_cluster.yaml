# The tenant of whole_cluster.rs applies this.
apiVersion: v1
kind: ServiceAccount
metadata: {name: web}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data: {page: from the shop}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      # The last two are those by which the host's Service selects the control plane.
      labels: {app: web, app.kubernetes.io/name: control-plane, release: shop}
    spec:
      serviceAccountName: web
      securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: web
          image: app:1
          args: [echo listening; exec httpd -f -p 8080 -h /www]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: www, mountPath: /www}, {name: keys, mountPath: /keys}]
      volumes:
        - {name: www, configMap: {name: web}}
        - {name: keys, secret: {secretName: shop-keys, optional: true}}
