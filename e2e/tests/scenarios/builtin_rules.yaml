# A valid change to each field of a Pod, a Node and a CSINode. What a server or a rule makes of it
# is not written here: builtin_rules.rs asks both, and compares.

# What the changes refer to.
given:
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: other, namespace: proof}}
  - {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: other}, handler: other}
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: other}, value: 0}

# What is changed.
objects:
  - &pod
    apiVersion: v1
    kind: Pod
    metadata: {name: pod, namespace: proof}
    spec: &spec
      automountServiceAccountToken: false
      nodeSelector: {pool: a}
      tolerations: [{operator: Exists}]
      initContainers: [{name: init, image: "init:1", resources: {requests: {cpu: 100m}}}]
      containers: [{name: app, image: "app:1", resources: {requests: {cpu: 100m}}}]
      volumes: [{name: data, emptyDir: {}}, {name: disk, persistentVolumeClaim: {claimName: disk}}]
      resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu, source: {resourceClaimTemplateName: gpu}}]
    status:
      conditions: [{type: Ready, status: "False"}]
      containerStatuses: [{name: app, image: "app:1"}]
      initContainerStatuses: [{name: init, image: "init:1"}]
      ephemeralContainerStatuses: [{name: debug, image: "debug:1"}]
  - <<: *pod
    metadata: {name: gated, namespace: proof}
    spec: {<<: *spec, schedulingGates: [{name: queue}]}
  - {apiVersion: v1, kind: Node, metadata: {name: new}, spec: {}, status: {capacity: {cpu: "4"}, allocatable: {cpu: "4"}, nodeInfo: {}}}
  - {apiVersion: v1, kind: Node, metadata: {name: old}, spec: {podCIDR: 10.0.1.0/24, providerID: "a://1"}}
  - apiVersion: storage.k8s.io/v1
    kind: CSINode
    metadata: {name: csi}
    spec: {drivers: [{name: a.example.com, nodeID: a}]}

# Each change replaces fields of the map `at` each pointer. With `schema`, the changes must cover
# every field that the server's own description of that type has.
groups:
  - object: pod
    to: host
    at: [/metadata]
    changes:
      - labels: {a: b}
      - annotations: {a: b}
      - annotations: {container.apparmor.security.beta.kubernetes.io/app: unconfined}

  - object: pod
    to: host
    at: [/spec]
    schema: core.v1.PodSpec
    # Their fields are changed below. The syncer never adds, removes or renames one.
    except: [containers, initContainers, schedulingGates]
    changes:
      - activeDeadlineSeconds: 60
      - &node-affinity
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]
      - &pod-affinity
        affinity: {podAffinity: &near {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}
      - affinity: {podAntiAffinity: *near}
      - automountServiceAccountToken: true
      - dnsConfig: {nameservers: [10.0.0.10]}
      - dnsPolicy: Default
      - enableServiceLinks: false
      - &debug
        ephemeralContainers:
          - name: debug
            image: "debug:1"
            imagePullPolicy: IfNotPresent
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
      - hostAliases: [{ip: 10.0.0.1, hostnames: [a]}]
      - hostIPC: true
      - hostNetwork: true
      - hostPID: true
      - hostUsers: false
      - hostname: other
      - hostnameOverride: other
      - imagePullSecrets: [{name: other}]
      - nodeName: other
      - nodeSelector: {pool: a, zone: b}
      - os: {name: linux}
      - overhead: {cpu: 100m}
      - preemptionPolicy: Never
      - priority: 5
      - priorityClassName: other
      - readinessGates: [{conditionType: example.com/ready}]
      - resourceClaims: [{name: other, resourceClaimName: a, source: {resourceClaimName: a}}]
      - resources: {requests: {cpu: "1"}}
      - restartPolicy: Never
      - runtimeClassName: other
      - schedulerName: other
      - securityContext: {runAsUser: 1}
      - {serviceAccount: other, serviceAccountName: other}
      - setHostnameAsFQDN: true
      - shareProcessNamespace: true
      - subdomain: other
      - terminationGracePeriodSeconds: 5
      - tolerations: [{operator: Exists}, {key: a, operator: Exists}]
      - topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]
      - volumes: null

  - object: gated
    to: host
    at: [/spec]
    changes:
      - *node-affinity
      - *pod-affinity
      - nodeSelector: {pool: a, zone: b}
      - nodeSelector: {pool: b}
      - nodeSelector: null
      - schedulingGates: null
      - {schedulingGates: null, nodeSelector: {pool: a, zone: b}}

  - object: pod
    to: host
    at: [/spec/containers/0, /spec/initContainers/0]
    schema: core.v1.Container
    except: [name]
    changes:
      - args: [a]
      - command: [a]
      - env: [{name: A, value: b}]
      - envFrom: [{configMapRef: {name: a}}]
      - image: "other:2"
      - imagePullPolicy: Always
      - ports: [{containerPort: 80}]
      - resources: {requests: {cpu: 200m}}
      - securityContext: {runAsUser: 1}
      - stdin: true
      - stdinOnce: true
      - terminationMessagePath: /other
      - terminationMessagePolicy: FallbackToLogsOnError
      - tty: true
      - volumeDevices: [{name: disk, devicePath: /dev/disk}]
      - volumeMounts: [{name: data, mountPath: /data}]
      - workingDir: /other

  # Of init containers, only a sidecar may have these.
  - object: pod
    to: host
    at: [/spec/containers/0]
    schema: core.v1.Container
    changes: &long-running
      - lifecycle: {preStop: &exec {exec: {command: [a]}}}
      - livenessProbe: *exec
      - readinessProbe: *exec
      - startupProbe: *exec
      - resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]

  - object: pod
    to: host
    at: [/spec/initContainers/0]
    with: {restartPolicy: Always}
    schema: core.v1.Container
    changes: *long-running

  - object: pod
    to: host
    at: [/spec/initContainers/0]
    schema: core.v1.Container
    changes:
      - restartPolicy: Always
      - restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [42]}}]

  - {object: pod, to: host, subresource: ephemeralcontainers, at: [/spec], changes: [*debug]}

  - object: pod
    to: host
    subresource: resize
    since: 33
    at: [/spec/containers/0]
    changes: [resources: {requests: {cpu: 200m}}]

  - object: pod
    to: virtual
    subresource: status
    at: [/status]
    schema: core.v1.PodStatus
    except: [conditions, containerStatuses, initContainerStatuses, ephemeralContainerStatuses]
    changes:
      - allocatedResources: {cpu: "1"}
      - extendedResourceClaimStatus:
          resourceClaimName: a
          requestMappings: [{containerName: app, resourceName: example.com/gpu, requestName: a}]
      - {hostIP: 10.0.0.1, hostIPs: [ip: 10.0.0.1]}
      - message: other
      - nodeAllocatableResourceClaimStatuses: [resourceClaimName: a]
      - nominatedNodeName: other
      - observedGeneration: 1
      - phase: Running
      - {podIP: 10.0.1.1, podIPs: [ip: 10.0.1.1]}
      - qosClass: Guaranteed
      - reason: Other
      - resize: InProgress
      - resourceClaimStatuses: [{name: gpu, resourceClaimName: a}]
      - resources: {requests: {cpu: "1"}}
      - startTime: &time "2026-01-01T00:00:00Z"
      - volumeHealth: [name: data]

  - &conditions
    object: pod
    to: virtual
    subresource: status
    at: [/status/conditions/0]
    schema: core.v1.PodCondition
    changes:
      - lastProbeTime: *time
      - lastTransitionTime: *time
      - message: other
      - observedGeneration: 1
      - reason: Other
      - status: "True"
      - type: example.com/ready

  - {<<: *conditions, to: host}

  - object: pod
    to: virtual
    subresource: status
    at: [/status/containerStatuses/0, /status/initContainerStatuses/0, /status/ephemeralContainerStatuses/0]
    schema: core.v1.ContainerStatus
    except: [name]
    changes:
      - allocatedResources: {cpu: "1"}
      - containerID: "containerd://a"
      - image: "other:2"
      - imageID: other
      - lastState: &ended
          terminated: {exitCode: 1, signal: 9, reason: a, message: a, containerID: a, startedAt: *time, finishedAt: *time}
      - ready: true
      - resources: {requests: {cpu: "1"}}
      - restartCount: 1
      - started: true
      - state: *ended
      - state: {running: {startedAt: *time}}
      - state: {waiting: {reason: a, message: a}}
      - stopSignal: SIGTERM
      - user: {linux: {uid: 1, gid: 1, supplementalGroups: [1]}}
      - volumeMounts: [{name: data, mountPath: /data, readOnly: true, recursiveReadOnly: Disabled}]
      - volumeMounts: [{name: data, mountPath: /data, volumeStatus: {image: {imageRef: a}}}]

  - object: pod
    to: virtual
    subresource: status
    at: [/status/containerStatuses/0, /status/initContainerStatuses/0]
    schema: core.v1.ContainerStatus
    changes:
      - allocatedResourcesStatus: [{name: cpu, resources: [{resourceID: a, health: Healthy}]}]

  - object: new
    to: virtual
    at: [/spec]
    schema: core.v1.NodeSpec
    changes:
      - configSource: &source {configMap: {namespace: a, name: a, kubeletConfigKey: a}}
      - externalID: other
      - &range {podCIDR: 10.0.2.0/24, podCIDRs: [10.0.2.0/24]}
      - podPreemptionPolicy: {}
      - providerID: "a://2"
      - taints: [{key: a, value: b, effect: NoExecute, timeAdded: *time}]
      - unschedulable: true

  - object: old
    to: virtual
    at: [/spec]
    changes: [*range, {podCIDR: null, podCIDRs: null}, providerID: "a://2", providerID: null]

  - object: new
    to: virtual
    subresource: status
    at: [/status]
    schema: core.v1.NodeStatus
    except: [nodeInfo]
    changes:
      - addresses: [{type: InternalIP, address: 10.0.0.1}]
      - allocatable: {cpu: "3"}
      - capacity: {cpu: "8"}
      - conditions: [{type: Ready, status: "True", reason: a, message: a, lastHeartbeatTime: *time, lastTransitionTime: *time}]
      - config: {error: other}
      - daemonEndpoints: {kubeletEndpoint: {Port: 10250}}
      - declaredFeatures: [Other]
      - features: {supplementalGroupsPolicy: true}
      - images: [{names: [a], sizeBytes: 1}]
      - phase: Running
      - runtimeHandlers: [{name: runc, features: {recursiveReadOnlyMounts: true, userNamespaces: true}}]
      - volumesAttached: [{name: a, devicePath: /dev/a}]
      - volumesInUse: [a]

  - object: new
    to: virtual
    subresource: status
    at: [/status/nodeInfo]
    schema: core.v1.NodeSystemInfo
    changes:
      - {architecture: a, bootID: a, containerRuntimeVersion: a, kernelVersion: a, kubeProxyVersion: a}
      - {kubeletVersion: a, machineID: a, operatingSystem: a, osImage: a, systemUUID: a}
      - runningInUserNamespace: true
      - swap: {capacity: 1}

  - object: csi
    to: virtual
    at: [/spec/drivers/0]
    schema: storage.v1.CSINodeDriver
    changes: [allocatable: {count: 1}, name: b.example.com, nodeID: b, topologyKeys: [zone]]

  # A changed entry is refused, so the syncer removes it in one write and adds it in the next.
  - object: csi
    to: virtual
    at: [/spec]
    schema: storage.v1.CSINodeSpec
    changes:
      - drivers: null
      - drivers:
          - {name: a.example.com, nodeID: a}
          - {name: b.example.com, nodeID: b, topologyKeys: [zone], allocatable: {count: 1}}
