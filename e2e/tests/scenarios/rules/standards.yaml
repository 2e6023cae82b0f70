# Changes to a pod that meets the restricted standard. Each is a merge patch. A server may find the
# result invalid, or drop a field that its version lacks.

# Of the pod's securityContext, or of a container's.
contexts:
  - {runAsNonRoot: true}
  - {runAsNonRoot: false}
  - {runAsNonRoot: null}
  - {runAsUser: 0}
  - {runAsUser: 1000}
  - {runAsGroup: 0}
  - {seccompProfile: null}
  - {seccompProfile: {type: Unconfined, localhostProfile: null}}
  - {seccompProfile: {type: RuntimeDefault, localhostProfile: null}}
  - {seccompProfile: {type: Localhost, localhostProfile: mine}}
  - {appArmorProfile: {type: Unconfined, localhostProfile: null}}
  - {appArmorProfile: {type: RuntimeDefault, localhostProfile: null}}
  - {appArmorProfile: {type: Localhost, localhostProfile: mine}}
  - {seLinuxOptions: {level: "s0:c1"}}
  - {seLinuxOptions: {user: system_u}}
  - {seLinuxOptions: {role: system_r}}
  - {seLinuxOptions: {type: spc_t}}
  - {seLinuxOptions: {type: container_t}}
  - {seLinuxOptions: {type: container_init_t}}
  - {seLinuxOptions: {type: container_kvm_t}}
  - {seLinuxOptions: {type: container_engine_t}}
  - {windowsOptions: {hostProcess: true}}
  - {windowsOptions: {hostProcess: false}}

containers:
  - {securityContext: null}
  - {securityContext: {privileged: true, allowPrivilegeEscalation: null}}
  - {securityContext: {privileged: false}}
  - {securityContext: {allowPrivilegeEscalation: true}}
  - {securityContext: {allowPrivilegeEscalation: null}}
  - {securityContext: {procMount: Default}}
  - {securityContext: {procMount: Unmasked}}
  - {securityContext: {capabilities: null}}
  - {securityContext: {capabilities: {drop: [all]}}}
  - {securityContext: {capabilities: {drop: [NET_RAW]}}}
  - {securityContext: {capabilities: {drop: [NET_RAW, ALL]}}}
  - {ports: [{containerPort: 80}]}
  - {ports: [{containerPort: 80}, {containerPort: 81, hostPort: 81}]}
  - {livenessProbe: {httpGet: {port: 80}}}
  - {livenessProbe: {httpGet: {port: 80, host: a.example}}}
  - {readinessProbe: {tcpSocket: {port: 80, host: a.example}}}
  - {startupProbe: {httpGet: {port: 80, host: a.example}}}
  - {lifecycle: {postStart: {httpGet: {port: 80, host: a.example}}}}
  - {lifecycle: {preStop: {tcpSocket: {port: 80, host: a.example}}}}

# Each is added to a container.
capabilities: [
  ALL, AUDIT_WRITE, BPF, CAP_CHOWN, CHOWN, chown, DAC_OVERRIDE, DAC_READ_SEARCH, FOWNER, FSETID, IPC_LOCK,
  KILL, MKNOD, NET_ADMIN, NET_BIND_SERVICE, NET_RAW, SETFCAP, SETGID, SETPCAP, SETUID, SYS_ADMIN,
  SYS_CHROOT, SYS_PTRACE]

sysctls: [
  kernel.msgmax, kernel.shm_rmid_forced, kernel/shm_rmid_forced, net.core.somaxconn,
  net.ipv4.ip_local_port_range, net.ipv4.ip_local_reserved_ports, net.ipv4.ip_unprivileged_port_start,
  net.ipv4.ping_group_range, net.ipv4.tcp_fin_timeout, net.ipv4.tcp_keepalive_intvl,
  net.ipv4.tcp_keepalive_probes, net.ipv4.tcp_keepalive_time, net.ipv4.tcp_rmem, net.ipv4.tcp_syncookies,
  net.ipv4.tcp_wmem]

volumes:
  - {}
  - {configMap: {name: a}}
  - {csi: {driver: a.example}}
  - {downwardAPI: {}}
  - {emptyDir: {}}
  - {ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}
  - {persistentVolumeClaim: {claimName: a}}
  - {projected: {}}
  - {secret: {secretName: a}}
  - {hostPath: {path: /a}}
  - {nfs: {server: a.example, path: /a}}
  - {iscsi: {targetPortal: a.example, iqn: "iqn.2001-04.example.a:a", lun: 0}}
  - {flexVolume: {driver: a}}

# Values of a container's AppArmor annotation.
appArmor: ["", runtime/default, localhost/mine, unconfined]

pods:
  - {spec: {hostNetwork: true}}
  - {spec: {hostPID: true}}
  - {spec: {hostIPC: true}}
  - {spec: {hostUsers: false}}
  - {spec: {shareProcessNamespace: true}}
  - {spec: {securityContext: null}}
  - {spec: {os: {name: linux}}}
  - {spec: {hostNetwork: true, securityContext: {windowsOptions: {hostProcess: true}}}}
  - {spec: {hostUsers: false, initContainers: [{name: init, image: a, securityContext: {procMount: Unmasked}}]}}
  - {spec: {hostUsers: false, securityContext: {runAsNonRoot: null}}}
  - {spec: {hostUsers: false, securityContext: {runAsUser: 0}}}
  - {metadata: {annotations: {seccomp.security.alpha.kubernetes.io/pod: unconfined}}}
  - spec:
      os: {name: windows}
      securityContext: {seccompProfile: null}
      initContainers: null
      containers: [{name: app, image: a}]
  # All that the pod may set for its containers, set by each.
  - spec:
      securityContext: null
      initContainers: null
      containers:
        - name: app
          image: a
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
