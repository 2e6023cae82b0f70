# Each value of the chart that reaches a sidecar, but those that follow vcluster's settings.
setOwner: false
acceptPairing: "0123"
image: {pullPolicy: Always}
nodes: {selector: pool=a, images: true, linger: 5m, leaseInterval: 10s, writeBack: [a/, b/], testNodeGrace: 1h}
pods:
  security: restricted
  securityWarn: restricted
  workloadServiceAccount: own
  apiAddress: 10.0.0.1:6443
  dnsAddress: 10.0.0.2
  waitForApi: false
  waitForDns: false
  clusterDomain: a.local
  rewriteHosts: false
  hostsImage: a:1
  hostAnnotations: [a/b]
  hostPathMapper: true
  allow: {priorityClasses: [a], runtimeClasses: [b], schedulers: [c], csiDrivers: [d, e], volumeTypes: [nfs, fc]}
sync: {disruptionBudgets: true}
leaderElection: {leaseDuration: 1m}
log: {format: text, level: debug}
port: 9191
resources: {limits: {cpu: 1}}
securityContext: {runAsUser: 1000, seccompProfile: null}
extraEnv: [{name: HTTPS_PROXY, value: 'http://proxy.example.com'}]
sidecar: {readinessProbe: true}
