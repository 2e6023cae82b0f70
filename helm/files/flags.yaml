# This table says which flag each value gives. The chart reads it for a standalone syncer. The binary has it
# compiled in, for the sidecar that `migrate` writes and for `doctor --values`.
#
# A value becomes its flag's argument. A list is joined with commas, and an empty value gives no flag.
# A row with `when` gives its flag only if the value equals that boolean. The argument is then `text`, or else true.
# The arguments of several rows for one flag are joined with commas.
- {flag: name, value: name}
- {flag: log-format, value: log.format}
- {flag: log-level, value: log.level}
- {flag: leader-elect, value: leaderElection.enabled, when: true}
- {flag: lease-duration, value: leaderElection.leaseDuration}
- {flag: accept-pairing, value: acceptPairing}
- {flag: accept-new-cluster, value: acceptNewCluster, when: true}
- {flag: no-owner, value: setOwner, when: false}
- {flag: memory-limit, value: resources.limits.memory}

- {flag: sync, value: sync.disruptionBudgets, when: true, text: disruption-budgets}
- {flag: sync, value: sync.services, when: true, text: services}
- {flag: sync, value: sync.networkPolicies, when: true, text: network-policies}
- {flag: sync, value: sync.claims, when: true, text: claims}
- {flag: allow-storage-class, value: pods.allow.storageClasses}
- {flag: sync, value: sync.resourceClaims, when: true, text: resource-claims}
- {flag: allow-service-type, value: services.allow.types}
- {flag: allow-external-ip, value: services.allow.externalIPs}
- {flag: allow-endpoint-range, value: services.allow.endpointRanges}
- {flag: allow-service-annotation, value: services.allow.annotations}
- {flag: allow-network-range, value: networkPolicies.allow.ranges}

- {flag: advertise-address, value: kubeletApi.advertiseAddress}
- {flag: keep-node-ip, value: kubeletApi.keepNodeIP, when: true}
- {flag: stats-from-node-proxy, value: kubeletApi.statsFromNodeProxy, when: true}

- {flag: node-mode, value: nodes.mode}
- {flag: node-selector, value: nodes.selector}
- {flag: node-images, value: nodes.images, when: true}
- {flag: node-linger, value: nodes.linger}
- {flag: node-lease-interval, value: nodes.leaseInterval}
- {flag: node-write-back, value: nodes.writeBack}
- {flag: kubelet-proxy-by-hostname, value: nodes.kubeletProxy.byHostname, when: true}
- {flag: kubelet-proxy-by-ip, value: nodes.kubeletProxy.byIP, when: true}
- {flag: test-node-grace, value: nodes.testNodeGrace}

- {flag: scheduler, value: pods.scheduler}
- {flag: host-service-accounts, value: pods.hostServiceAccounts}
- {flag: host-priority-classes, value: pods.hostPriorityClasses}
- {flag: pod-security, value: pods.security}
- {flag: pod-security-warn, value: pods.securityWarn}
- {flag: workload-service-account, value: pods.workloadServiceAccount}
- {flag: api-address, value: pods.apiAddress}
- {flag: no-wait-for-api, value: pods.waitForApi, when: false}
- {flag: dns-address, value: pods.dnsAddress}
- {flag: no-wait-for-dns, value: pods.waitForDns, when: false}
- {flag: cluster-domain, value: pods.clusterDomain}
- {flag: no-hosts-rewrite, value: pods.rewriteHosts, when: false}
- {flag: hosts-image, value: pods.hostsImage}
- {flag: host-annotation, value: pods.hostAnnotations}
- {flag: host-path-mapper, value: pods.hostPathMapper, when: true}
- {flag: allow-priority-class, value: pods.allow.priorityClasses}
- {flag: allow-runtime-class, value: pods.allow.runtimeClasses}
- {flag: allow-scheduler, value: pods.allow.schedulers}
- {flag: allow-queue, value: pods.allow.queues}
- {flag: allow-pod-group, value: pods.allow.podGroups}
- {flag: allow-csi-driver, value: pods.allow.csiDrivers}
- {flag: allow-volume-type, value: pods.allow.volumeTypes}
- {flag: allow-device-class, value: pods.allow.deviceClasses}
- {flag: allow-device-config, value: pods.allow.deviceConfigs}
