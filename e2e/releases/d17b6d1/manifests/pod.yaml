kind: Pod
metadata: {labels: {team: ml}}
spec:
  priority: 7
  containers: [{name: app, image: "docker.io/app:2", command: [new]}, {name: proxy, image: quay.io/proxy}]
status:
  phase: Running
  qosClass: Burstable
  observedGeneration: 2
  containerStatuses: [{name: app, image: "mirror.example.com/app:2"}]
