apiVersion: v2
name: pod-syncer
description: Mirrors pods and nodes between a virtual Kubernetes cluster and its host, as vcluster's sidecar or on its own
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [vcluster, multi-tenancy]
