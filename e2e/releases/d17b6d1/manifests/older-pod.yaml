kind: Pod
spec:
  containers: [{name: app, image: "docker.io/app:1", command: [old]}, {name: proxy, image: quay.io/proxy}]
status: {phase: Pending, qosClass: BestEffort}
