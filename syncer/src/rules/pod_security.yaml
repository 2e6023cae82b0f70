# These rules are the Pod Security Standards, of which `--pod-security` chooses one. They read the pod as
# the tenant wrote it, and follow the host's version. `disable: [name]` relaxes one check.
version: 1

rules:
  - name: pod-security-host-namespaces
    kind: Pod
    to: host
    podSecurity: baseline
    when:
      # As in Kubernetes, an edit is judged only if it changes an image or adds a container. This
      # condition comes first, so that no check can fail on any other edit of a pod that runs.
      - &starts-a-container
        expression: |
          oldObject == null || ['containers', 'initContainers', 'ephemeralContainers'].exists(list,
            object.spec[?list].orValue([]).map(c, c.?image)
              != oldObject.spec[?list].orValue([]).map(c, c.?image))
      - expression: |
          ['hostNetwork', 'hostPID', 'hostIPC'].exists(field, source.spec[?field].orValue(false))
    deny: Do not set hostNetwork, hostPID or hostIPC.

  - name: pod-security-privileged
    kind: Pod
    to: host
    podSecurity: baseline
    when:
      - *starts-a-container
      - expression: |
          ['containers', 'initContainers', 'ephemeralContainers'].exists(list,
            source.spec[?list].orValue([]).exists(c,
              c.?securityContext.?privileged.orValue(false)))
    deny: No container may set securityContext.privileged.

  - name: pod-security-host-process
    kind: Pod
    to: host
    podSecurity: baseline
    when:
      - *starts-a-container
      - expression: |
          ([source.spec] + source.spec.containers + source.spec.?initContainers.orValue([])
            + source.spec.?ephemeralContainers.orValue([])).exists(c,
              c.?securityContext.?windowsOptions.?hostProcess.orValue(false))
    deny: Do not set securityContext.windowsOptions.hostProcess.

  - name: pod-security-capabilities
    kind: Pod
    to: host
    podSecurity: baseline
    when:
      - *starts-a-container
      - expression: |
          ['containers', 'initContainers', 'ephemeralContainers'].exists(list,
            source.spec[?list].orValue([]).exists(c,
              c.?securityContext.?capabilities.?add.orValue([]).exists(added, !(added in [
                'AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD',
                'NET_BIND_SERVICE', 'SETFCAP', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT']))))
    deny: Add only capabilities that a container has by default.

  - name: pod-security-host-path
    kind: Pod
    to: host
    podSecurity: baseline
    when:
      - *starts-a-container
      - {path: 'spec.volumes[*].hostPath', of: source, exists: true}
    deny: Do not use a hostPath volume.

  - name: pod-security-host-ports
    kind: Pod
    to: host
    podSecurity: baseline
    when:
      - *starts-a-container
      - expression: |
          ['containers', 'initContainers', 'ephemeralContainers'].exists(list,
            source.spec[?list].orValue([]).exists(c,
              c.?ports.orValue([]).exists(port, port.?hostPort.orValue(0) != 0)))
    deny: No container may have a hostPort.

  - name: pod-security-host-probes
    kind: Pod
    to: host
    podSecurity: baseline
    server: ">=1.34"
    when:
      - *starts-a-container
      - expression: |
          ['containers', 'initContainers', 'ephemeralContainers'].exists(list,
            source.spec[?list].orValue([]).exists(c,
              [?c.?livenessProbe, ?c.?readinessProbe, ?c.?startupProbe,
               ?c.?lifecycle.?postStart, ?c.?lifecycle.?preStop].exists(handler,
                handler.?httpGet.?host.orValue('') != '' || handler.?tcpSocket.?host.orValue('') != '')))
    deny: No probe or lifecycle hook may name a host.

  - name: pod-security-apparmor
    kind: Pod
    to: host
    podSecurity: baseline
    when:
      - *starts-a-container
      - expression: |
          ([source.spec] + source.spec.containers + source.spec.?initContainers.orValue([])
            + source.spec.?ephemeralContainers.orValue([])).exists(c,
              !(c.?securityContext.?appArmorProfile.?type.orValue('Localhost') in ['Localhost', 'RuntimeDefault']))
          || source.metadata.annotations.exists(key,
            key.startsWith('container.apparmor.security.beta.kubernetes.io/')
              && !source.metadata.annotations[key].matches('^$|^runtime/default$|^localhost/'))
    deny: Use the runtime's default AppArmor profile, or one of the node's.

  - name: pod-security-selinux
    kind: Pod
    to: host
    podSecurity: baseline
    when:
      - *starts-a-container
      - expression: |
          ([source.spec] + source.spec.containers + source.spec.?initContainers.orValue([])
            + source.spec.?ephemeralContainers.orValue([])).exists(c,
              [?c.?securityContext.?seLinuxOptions].exists(options,
                options.?user.orValue('') != '' || options.?role.orValue('') != ''
                  || !(options.?type.orValue('') in [
                    '', 'container_t', 'container_init_t', 'container_kvm_t', 'container_engine_t'])))
    deny: In seLinuxOptions, set no user or role, and only a type that is made for containers.

  - name: pod-security-selinux-before-1.31
    kind: Pod
    to: host
    podSecurity: baseline
    server: "<1.31"
    when:
      - *starts-a-container
      - expression: |
          ([source.spec] + source.spec.containers + source.spec.?initContainers.orValue([])
            + source.spec.?ephemeralContainers.orValue([])).exists(c,
              c.?securityContext.?seLinuxOptions.?type.orValue('') == 'container_engine_t')
    deny: The SELinux type container_engine_t needs a host of 1.31 or later.

  - name: pod-security-proc-mount
    kind: Pod
    to: host
    podSecurity: baseline
    when:
      - *starts-a-container
      - expression: |
          ['containers', 'initContainers', 'ephemeralContainers'].exists(list,
            source.spec[?list].orValue([]).exists(c,
              c.?securityContext.?procMount.orValue('Default') != 'Default'))
    # From 1.35, three checks spare a pod that has its own user namespace. The host pod must have it too,
    # since another rule may have removed the field.
    unless:
      server: ">=1.35"
      podSecurity: baseline
      when: &has-a-user-namespace
        - {path: spec.hostUsers, of: source, equals: false}
        - {path: spec.hostUsers, equals: false}
    deny: Leave securityContext.procMount at Default.

  - name: pod-security-seccomp
    kind: Pod
    to: host
    podSecurity: baseline
    when:
      - *starts-a-container
      - expression: |
          ([source.spec] + source.spec.containers + source.spec.?initContainers.orValue([])
            + source.spec.?ephemeralContainers.orValue([])).exists(c,
              !(c.?securityContext.?seccompProfile.?type.orValue('Localhost') in ['Localhost', 'RuntimeDefault']))
    deny: A seccompProfile must be RuntimeDefault or Localhost.

  - name: pod-security-sysctls
    kind: Pod
    to: host
    podSecurity: baseline
    when:
      - *starts-a-container
      - expression: |
          source.spec.?securityContext.?sysctls.orValue([]).exists(sysctl, !(sysctl.name in [
            'kernel.shm_rmid_forced', 'net.ipv4.ip_local_port_range',
            'net.ipv4.ip_local_reserved_ports', 'net.ipv4.ip_unprivileged_port_start',
            'net.ipv4.ping_group_range', 'net.ipv4.tcp_fin_timeout', 'net.ipv4.tcp_keepalive_intvl',
            'net.ipv4.tcp_keepalive_probes', 'net.ipv4.tcp_keepalive_time', 'net.ipv4.tcp_rmem',
            'net.ipv4.tcp_syncookies', 'net.ipv4.tcp_wmem']))
    deny: Set only the sysctls that Kubernetes counts as safe.

  - name: pod-security-sysctls-before-1.32
    kind: Pod
    to: host
    podSecurity: baseline
    server: "<1.32"
    when:
      - *starts-a-container
      - {path: 'spec.securityContext.sysctls[*].name', of: source, in: [net.ipv4.tcp_rmem, net.ipv4.tcp_wmem]}
    deny: The sysctls tcp_rmem and tcp_wmem need a host of 1.32 or later.

  - name: pod-security-volume-types
    reason: A hostPath is left to pod-security-host-path, so that disabling that one allows it.
    kind: Pod
    to: host
    podSecurity: restricted
    when:
      - *starts-a-container
      - expression: |
          source.spec.?volumes.orValue([]).exists(volume, volume.exists(field, !(field in [
            'name', 'configMap', 'csi', 'downwardAPI', 'emptyDir', 'ephemeral', 'image',
            'persistentVolumeClaim', 'projected', 'secret', 'hostPath'])))
    deny: Use only configMap, csi, downwardAPI, emptyDir, ephemeral, image, persistentVolumeClaim, projected and secret volumes.

  - name: pod-security-privilege-escalation
    kind: Pod
    to: host
    podSecurity: restricted
    when:
      - *starts-a-container
      - {path: spec.os.name, of: source, notIn: [windows]}
      - expression: |
          ['containers', 'initContainers', 'ephemeralContainers'].exists(list,
            source.spec[?list].orValue([]).exists(c,
              c.?securityContext.?allowPrivilegeEscalation.orValue(true)))
    deny: Each container must set securityContext.allowPrivilegeEscalation to false.

  - name: pod-security-run-as-non-root
    kind: Pod
    to: host
    podSecurity: restricted
    when:
      - *starts-a-container
      - expression: |
          !source.spec.?securityContext.?runAsNonRoot.orValue(true)
          || ['containers', 'initContainers', 'ephemeralContainers'].exists(list,
            source.spec[?list].orValue([]).exists(c,
              !c.?securityContext.?runAsNonRoot.or(source.spec.?securityContext.?runAsNonRoot).orValue(false)))
    unless: {server: ">=1.35", when: *has-a-user-namespace}
    deny: Set securityContext.runAsNonRoot to true, on the pod or on each container, and nowhere to false.

  - name: pod-security-run-as-user
    kind: Pod
    to: host
    podSecurity: restricted
    when:
      - *starts-a-container
      - expression: |
          ([source.spec] + source.spec.containers + source.spec.?initContainers.orValue([])
            + source.spec.?ephemeralContainers.orValue([])).exists(c,
              c.?securityContext.?runAsUser.orValue(1) == 0)
    unless: {server: ">=1.35", when: *has-a-user-namespace}
    deny: Do not set securityContext.runAsUser to 0.

  - name: pod-security-seccomp-required
    kind: Pod
    to: host
    podSecurity: restricted
    when:
      - *starts-a-container
      - {path: spec.os.name, of: source, notIn: [windows]}
      - {path: spec.securityContext.seccompProfile, of: source, exists: false}
      - expression: |
          ['containers', 'initContainers', 'ephemeralContainers'].exists(list,
            source.spec[?list].orValue([]).exists(c,
              !c.?securityContext.?seccompProfile.hasValue()))
    deny: Set securityContext.seccompProfile, on the pod or on each container.

  - name: pod-security-drop-capabilities
    kind: Pod
    to: host
    podSecurity: restricted
    when:
      - *starts-a-container
      - {path: spec.os.name, of: source, notIn: [windows]}
      - expression: |
          ['containers', 'initContainers', 'ephemeralContainers'].exists(list,
            source.spec[?list].orValue([]).exists(c,
              !('ALL' in c.?securityContext.?capabilities.?drop.orValue([]))
                || c.?securityContext.?capabilities.?add.orValue([]).exists(added, added != 'NET_BIND_SERVICE')))
    deny: Each container must drop the capability ALL, and may add only NET_BIND_SERVICE.
