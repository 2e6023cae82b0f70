//! Services and DNS as a tenant uses them: through `kubectl` alone, with a real kube-proxy.

use std::net::{IpAddr, Ipv4Addr};

use e2e::real_node::{RealNode, Shell};

async fn apply(shell: &Shell, manifests: &str) {
    let script = format!("kubectl apply -f - <<'END'\n{manifests}\nEND");
    shell.run(&script).await.unwrap();
}

async fn field(shell: &Shell, object: &str, path: &str) -> String {
    let script = format!("kubectl get {object} -o jsonpath='{{{path}}}'");
    shell.run(&script).await.unwrap()
}

/// A Deployment, and its Service, whose pods answer with `answer`.
fn database(answer: &str) -> String {
    format!(
        r#"
kubectl create deployment db --image=app:1 -- sh -c 'mkdir /www; echo {answer} >/www/index.html; exec tini-static -- httpd -f -p 5432 -h /www'
kubectl expose deployment db --port=80 --target-port=5432 -o jsonpath='{{.spec.clusterIP}}'"#
    )
}

const FRONT_END: &str = r##"
kubectl run front --image=app:1 --port=80 --expose -- '
  mkdir -p /www/cgi-bin
  printf "#!/bin/sh\necho; echo we sell \$(timeout 10 wget -qO- db)" >/www/cgi-bin/shop
  chmod +x /www/cgi-bin/shop; exec httpd -f -h /www'"##;

/// The namespaces have the same names and labels, and share one namespace on the host.
#[tokio::test]
async fn a_front_end_finds_the_database_of_its_own_namespace_by_name() {
    let (tenant, neighbour) = (RealNode::tenant().await, RealNode::tenant().await);
    let (shop, next_door) = (tenant.shell().await, neighbour.shell().await);
    next_door.run(&database("pears")).await.unwrap();
    let created = shop.run(&database("apples")).await.unwrap();
    let address = created.lines().last().unwrap();

    shop.run(FRONT_END).await.unwrap();

    let from_front = |url: &str| format!("kubectl exec front -- timeout 10 wget -qO- {url}");
    let theirs = format!("db.{}", neighbour.namespace());
    shop.prints(&from_front(&theirs), "pears").await;
    shop.prints(&from_front("front/cgi-bin/shop"), "we sell apples")
        .await;
    // Both databases answer by now, so a selector that was too wide would show.
    let often = format!(
        "kubectl exec front -- sh -ec 'for _ in $(seq 30); do wget -qO- {address}; done' | uniq -c"
    );
    assert_eq!(shop.run(&often).await.unwrap().trim(), "30 apples");
    assert_eq!(field(&shop, "service/db", ".spec.clusterIP").await, address);
    tenant.comes_to_rest().await;
}

/// `/etc/hosts` has the name too, so the address is taken from DNS.
#[tokio::test]
async fn kubernetes_default_leads_to_the_tenants_own_api_server() {
    let tenant = RealNode::tenant().await;
    let shell = tenant.shell().await;
    shell.run("kubectl run caller --image=app:1").await.unwrap();

    let who_am_i = r#"kubectl exec caller -- sh -ec '
        address=$(nslookup -type=a kubernetes.default.svc.cluster.local | sed -n "4,\$s/^Address: //p")
        cd /var/run/secrets/kubernetes.io/serviceaccount
        for server in ${address:?} kubernetes.default; do
          kubectl --server=https://$server --certificate-authority=ca.crt --token=$(cat token) \
            auth whoami -o jsonpath="{.status.userInfo.username} "
        done'"#;

    let account = format!("system:serviceaccount:{}:default", tenant.namespace());
    shell
        .prints(who_am_i, &format!("{account} {account}"))
        .await;
}

/// A new pod listens only after a while. An old pod serves until it is released, so that a slow
/// kube-proxy drops no request either: any that fails is the syncer's doing.
const WEB: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 600
      containers:
      - name: app
        image: app:1
        env: [{name: VERSION, value: old}]
        args: ["mkdir /www; echo $VERSION >/www/index.html; sleep 3; exec httpd -f -h /www"]
        readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1, timeoutSeconds: 30}
        lifecycle: {preStop: {exec: {command: [sh, -c, "until [ -e /released ]; do sleep 1; done"]}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
"#;

/// It asks again and again once it has had one answer, and prints each answer or failure.
const CLIENT: &str = r#"kubectl run client --image=app:1 --restart=Never -- '
    ask() { timeout 60 wget -qO- ${WEB_SERVICE_HOST:?}; }
    until ask 2>&-; do sleep 1; done
    while sleep 0.05; do ask || echo failed; done'"#;

#[tokio::test]
async fn a_rolling_update_drops_no_request() {
    let tenant = RealNode::tenant().await;
    let shell = tenant.shell().await;
    apply(&shell, WEB).await;
    let rolled_out = "kubectl rollout status deployment/web --timeout=4m";
    shell.run(rolled_out).await.unwrap();
    shell.run(CLIENT).await.unwrap();
    // With two old pods among four, it is no chance that this many answers are all new.
    let latest = "kubectl logs client --tail=40 | uniq -c | xargs";
    shell.prints(latest, "40 old").await;
    let old_pods = "kubectl get pods --selector=app=web -o name | xargs";
    let old_pods = shell.run(old_pods).await.unwrap();

    let update = "kubectl set env deployment/web VERSION=new";
    shell.run(update).await.unwrap();

    shell.run(rolled_out).await.unwrap();
    shell.prints(latest, "40 new").await;
    for pod in old_pods.split(' ') {
        // The pod's end may kill the command, so that is not what is checked.
        let release = format!(
            "kubectl exec {pod} -- touch /released || true; kubectl wait {pod} --for=delete --timeout=2m"
        );
        shell.run(&release).await.unwrap();
    }
    let count = "$(kubectl logs client | wc -l)";
    let so_far = shell.run(&format!("echo {count}")).await.unwrap();
    let goes_on = format!("[ {count} -gt $(({so_far} + 40)) ] && echo yes");
    shell.prints(&goes_on, "yes").await;
    let answers = "kubectl logs client | sort -u; kubectl delete pod client --wait=false >&2";
    assert_eq!(shell.run(answers).await.unwrap(), "new\nold");
}

/// `unready` is selected too, and must have no record. Pods have only IPv4 here, so an IPv6 endpoint
/// is given by hand.
const NAMED: &str = r#"
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Service
  metadata: {name: web}
  spec:
    selector: {app: web}
    ipFamilyPolicy: RequireDualStack
    ports: &ports [{name: http, port: 80}, {name: game, port: 7000, protocol: UDP}]
- {apiVersion: v1, kind: Service, metadata: {name: pets}, spec: {clusterIP: None, selector: &pets {app: pet}, ports: *ports}}
- {apiVersion: v1, kind: Service, metadata: {name: nobody}, spec: {clusterIP: None, selector: {app: none}}}
- {apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: shop.example.com}}
- {apiVersion: v1, kind: Service, metadata: {name: manual}, spec: {ports: [{port: 80}]}}
- {apiVersion: v1, kind: Service, metadata: {name: outside}, spec: {clusterIP: None, ports: [{name: sql, port: 5432}]}}
- apiVersion: discovery.k8s.io/v1
  kind: EndpointSlice
  metadata: {name: outside-4, labels: &outside {kubernetes.io/service-name: outside}}
  addressType: IPv4
  endpoints: [{addresses: [192.0.2.7], hostname: db, conditions: &ready {ready: true}}]
  ports: &sql [{name: sql, port: 5432}]
- apiVersion: discovery.k8s.io/v1
  kind: EndpointSlice
  metadata: {name: outside-6, labels: *outside}
  addressType: IPv6
  endpoints: [{addresses: ["2001:db8::7"], hostname: db, conditions: *ready}]
  ports: *sql
- apiVersion: v1
  kind: Pod
  metadata: {name: named, labels: *pets}
  spec: {hostname: rex, subdomain: pets, containers: [&app {name: app, image: "app:1"}]}
- {apiVersion: v1, kind: Pod, metadata: {name: nameless, labels: *pets}, spec: {containers: [*app]}}
- apiVersion: v1
  kind: Pod
  metadata: {name: unready, labels: *pets}
  spec: {hostname: shy, subdomain: pets, readinessGates: [{conditionType: example.com/never}], containers: [*app]}
"#;

/// Prints the answers to each `TYPE NAME` of its input on one line, sorted, without the priority
/// and weight of an SRV record, which the specification leaves open.
const LOOK_UP: &str = r#"while read type name; do
    echo $type $name: $(nslookup -type=$type $name | sed 1,2d | sed -nE "
        s/^Address: //p; s/.*service = [0-9]+ [0-9]+ //p; s/.*(name|text) = //p; s/.*(NXDOMAIN)/\1/p" | sort -u)
done"#;

/// The name of an address's PTR record.
fn reversed(address: &str) -> String {
    match address.parse().unwrap() {
        IpAddr::V4(address) => format!(
            "{}.in-addr.arpa",
            Ipv4Addr::from(address.to_bits().swap_bytes())
        ),
        IpAddr::V6(address) => {
            let digits = format!("{:032x}", address.to_bits());
            let labels: String = digits.chars().rev().flat_map(|it| [it, '.']).collect();
            format!("{labels}ip6.arpa")
        }
    }
}

#[tokio::test]
async fn the_tenants_core_dns_has_each_record_of_the_dns_specification() {
    let tenant = RealNode::tenant().await;
    let shell = tenant.shell().await;
    apply(&shell, NAMED).await;
    let started = "kubectl wait pods --all --for=condition=ContainersReady --timeout=2m";
    shell.run(started).await.unwrap();
    let of = async |object, path| field(&shell, object, path).await;
    let web = of("service/web", ".spec.clusterIPs[0]").await;
    let web_6 = of("service/web", ".spec.clusterIPs[1]").await;
    let manual = of("service/manual", ".spec.clusterIP").await;
    let api = of("service/kubernetes -n default", ".spec.clusterIP").await;
    let named = of("pod/named", ".status.podIP").await;
    let nameless = of("pod/nameless", ".status.podIP").await;
    let (namespace, dashed) = (tenant.namespace(), nameless.replace('.', "-"));
    let zone = format!("{namespace}.svc.cluster.local");
    let mut pets = [&*named, &*nameless];
    pets.sort_unstable();
    let pets = pets.join(" ");
    let [
        api_reversed,
        web_reversed,
        web_6_reversed,
        named_reversed,
        db_reversed,
    ] = [&*api, &web, &web_6, &named, "2001:db8::7"].map(reversed);

    let records = format!(
        r#"txt dns-version.cluster.local: "1.1.0"
a kubernetes.default.svc.cluster.local: {api}
srv _https._tcp.kubernetes.default.svc.cluster.local: 443 kubernetes.default.svc.cluster.local
ptr {api_reversed}: kubernetes.default.svc.cluster.local
a web.{zone}: {web}
a WEB.{zone}: {web}
aaaa web.{zone}: {web_6}
srv _http._tcp.web.{zone}: 80 web.{zone}
srv _game._udp.web.{zone}: 7000 web.{zone}
ptr {web_reversed}: web.{zone}
ptr {web_6_reversed}: web.{zone}
a pets.{zone}: {pets}
a rex.pets.{zone}: {named}
a {dashed}.pets.{zone}: {nameless}
a shy.pets.{zone}: NXDOMAIN
a nobody.{zone}: NXDOMAIN
srv _http._tcp.pets.{zone}: 80 {dashed}.pets.{zone} 80 rex.pets.{zone}
srv _game._udp.pets.{zone}: 7000 {dashed}.pets.{zone} 7000 rex.pets.{zone}
ptr {named_reversed}: rex.pets.{zone}
cname alias.{zone}: shop.example.com
a manual.{zone}: {manual}
a outside.{zone}: 192.0.2.7
aaaa outside.{zone}: 2001:db8::7
aaaa db.outside.{zone}: 2001:db8::7
srv _sql._tcp.outside.{zone}: 5432 db.outside.{zone}
ptr {db_reversed}: db.outside.{zone}
a {dashed}.{namespace}.pod.cluster.local: {nameless}"#
    );

    let questions = records.lines().filter_map(|line| line.split_once(": "));
    let questions: String = questions.map(|it| format!("{}\n", it.0)).collect();
    let ask = format!("kubectl exec -i named -- sh -c '{LOOK_UP}' <<END\n{questions}END");
    shell.prints(&ask, &records).await;
    tenant.comes_to_rest().await;
}
