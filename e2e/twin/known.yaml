# Each difference that a tenant can see, as docs/differences.md prints it.
#
# `fact`, `host` and `virtual` are regular expressions. Where a fact differs and all of them match,
# what `host` and `virtual` match is taken out of each side's value, but for a group named `keep`.
# The rest must then agree. `e2e/src/twin/normalise.rs` writes the words in angle brackets.
- what: A pod has annotations that begin with `pod-syncer/`.
  why: They tie it to its host pod, through any restart of the syncer.
  facts:
  - {fact: '^(pod|service)/.*\.metadata\.annotations\.pod-syncer/', host: '^\(absent\)$', virtual: '(?s)^.+$'}
- what: "`/etc/hosts` has a line for the `kubernetes` Service."
  why: A pod reaches its own API server before the tenant's DNS runs, as under vcluster.
  facts:
  - fact: &printed '(/etc/hosts| content| std(out|err)( so far)?|\.terminated\.message)$|^output of '
    virtual: '(\n\n# Entries added by HostAliases\.)?\n<API server>\tkubernetes\.default\.svc\.cluster\.local\tkubernetes\tkubernetes\.default\tkubernetes\.default\.svc'
- what: A pod whose name has dots has dashes for them in its host name. `setHostnameAsFQDN` has no effect.
  why: The host pod has another name, and its `hostname` field cannot hold a dot.
  facts:
  - &dashes {fact: *printed, host: '<as a dash>|$', virtual: <as a dash>}
  - {<<: *dashes, fact: 'container \S+ (command|env HOSTNAME|hostname( -f)?)$'}
  - fact: '( content| std(out|err)( so far)?|\.terminated\.message| command| env HOSTNAME| hostname)$|^output of '
    host: '<in full [^>]*>'
    virtual: '<in full [^>]*>|$'
- what: A token file is root's. In a pod that runs as one other user and has no `fsGroup`, its mode is 0644, not 0600.
  why: It comes from a Secret, and a kubelet gives only its own tokens to the pod's user.
  facts:
  - {fact: 'token \S+ owner and mode$', host: '^[1-9]\d*:0 600$', virtual: '^0:0 644$'}
  - {fact: 'token \S+ owner and mode$', host: '^[1-9]\d*:', virtual: '^0:'}
- what: A file of all the pod's annotations lacks the kubelet's `kubernetes.io/config.*`.
  why: The syncer writes the file, so that it holds the tenant's annotations and not the host pod's.
  facts:
  # The file has no line end after its last annotation, so one goes with the kubelet's two, if there is another.
  - fact: *printed
    host: '(?<keep>=".*")\nkubernetes\.io/config\.seen="<time>"\nkubernetes\.io/config\.source="api"'
    virtual: $
  - fact: *printed
    host: 'kubernetes\.io/config\.seen="<time>"\nkubernetes\.io/config\.source="api"(\n(?<keep>\S+="))?'
    virtual: $
- what: "A `hostPath` of the node's log or pod folders is [the tenant's own folder](pods.md#log-collectors)."
  why: A stock collector would ship the neighbours' logs.
  facts:
  - {fact: 'container \S+ source of', host: '^/.*$', virtual: '^.*/vcluster/.*/(log|pods)$'}
- what: A claim has the finalizer `pod-syncer/host-claim`, and an annotation that begins with `pod-syncer/`.
  why: They keep its data from being [deleted or replaced](claims.md#when-data-is-deleted) by mistake.
  facts:
  - {fact: '^claim/\S+\.metadata\.finalizers\[1\]$', host: '^\(absent\)$', virtual: '^pod-syncer/host-claim$'}
  - {fact: '^claim/\S+\.metadata\.annotations\.pod-syncer/', host: '^\(absent\)$', virtual: '^<UID of claim .+>$'}
- what: The provisioner of a class, a claim and a volume is `pod-syncer/host`. A volume has the syncer's marks, and its source is `nfs` at `pod-syncer.invalid`.
  why: The host's driver and addresses are not the tenant's to see, and no controller of the tenant's may act on them.
  facts:
  - {fact: '^(claim|volume)/\S+\.annotations\.\S+/(storage-provisioner|provisioned-by)$', host: '^disks\.example\.com$', virtual: '^pod-syncer/host$'}
  - {fact: '^volume/\S+\.spec\.hostPath\.', host: '^.+$', virtual: '^\(absent\)$'}
  - {fact: '^volume/\S+\.spec\.nfs\.(server|path)$', host: '^\(absent\)$', virtual: '^(pod-syncer\.invalid|/)$'}
  - {fact: '^volume/\S+\.metadata\.(labels|annotations)\.pod-syncer/', host: '^\(absent\)$', virtual: '^.+$'}
