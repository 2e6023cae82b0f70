//! What others can do to the syncer: clients of its port, its rule files, and a webhook that hangs.

use std::fs;
use std::time::Duration;

use anyhow::Result;
use e2e::{Admission, Verdict, Webhook, eventually};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{RULE_FILE, RULES_HEADER, add_peak};
use crate::client::for_each;
use crate::figure::Part;
use crate::figure::Target::Under;
use crate::node::PROBE;
use crate::progress::say;
use crate::rig::{NAMESPACE, Rig, names};
use crate::site::Site;

pub async fn all(site: &Site, rig: &Rig, part: &mut Part) -> Result<()> {
    unfinished_headers(site, part).await?;

    let regex = "remove: b, when: {path: a, matches: '(a{1000}){300}'}";
    rule_file(site, part, "40 rules with a huge regex", regex, 40).await?;
    let maps = format!("set: {{path: a, value: [{}]}}", "{a: 1},".repeat(570_000));
    rule_file(site, part, "A rule file of 4 MB of small maps", &maps, 1).await?;

    hung_webhook(site, rig, part).await
}

async fn unfinished_headers(site: &Site, part: &mut Part) -> Result<()> {
    let address = site.syncer()?.address();
    // Every other client stays under the limit on a header's size, and so is not refused at once.
    let headers =
        [15_000, 400_000].map(|size| format!("GET / HTTP/1.1\r\nA: {}", "a".repeat(size)));
    let mut clients = Vec::new();
    for header in headers.iter().cycle().take(500) {
        let mut client = TcpStream::connect(address).await?;
        // The syncer may hang up, or stop reading.
        let write = client.write_all(header.as_bytes());
        timeout(Duration::from_millis(100), write).await.ok();
        clients.push(client);
    }
    site.usage().settle().await?;
    add_peak(part, site, "500 clients that never finish a header")
}

/// Gives a new process a file with that many rules of this content.
async fn rule_file(
    site: &Site,
    part: &mut Part,
    what: &str,
    rule: &str,
    count: usize,
) -> Result<()> {
    site.restart().await?;
    let syncer = site.syncer()?;
    let path = syncer.launch().file(RULE_FILE);
    let usual = fs::read(&path)?;
    let verdicts = || {
        let log = syncer.log();
        log.matches("rules loaded").count() + log.matches("last good rules").count()
    };
    let replace_with = async |text: &[u8]| {
        let before = verdicts();
        fs::write(&path, text)?;
        let is_read = async || match syncer.process().check_alive() {
            Ok(()) => (verdicts() > before).then_some(Ok(())),
            ended => Some(ended),
        };
        eventually("the syncer has read the rule file", is_read).await
    };
    let rule = |n| format!("- {{name: r{n}, kind: Pod, to: host, {rule}}}\n");
    let rules: String = (0..count).map(rule).collect();
    replace_with(format!("{RULES_HEADER}rules:\n{rules}").as_bytes()).await?;
    let log = syncer.log();
    say(&format!("{:.200}", log.lines().last().unwrap_or_default()));
    add_peak(part, site, what)?;
    replace_with(&usual).await
}

async fn hung_webhook(site: &Site, rig: &Rig, part: &mut Part) -> Result<()> {
    let (other, bystander) = (site.rig_in("other").await?, names(PROBE, 1));
    let held = names(PROBE, 40);
    tokio::try_join!(rig.burst(&held), other.burst(&bystander))?;
    let statuses = Admission::of("UPDATE", "pods/status", NAMESPACE);
    let webhook = Webhook::start(site.virtual_plane(), statuses, || Verdict::Hang).await?;
    let restart = async |name: &str| rig.restart_on_host(name, 1).await.map(drop);
    for_each("restarting", &held, restart).await?;
    webhook.holds_one().await;

    let mut slowest = 0.0;
    for _ in 0..20 {
        slowest = other.status(&bystander[0]).await?.max(slowest);
    }
    let name = "A status beside 40 that hang in another namespace's webhook, slowest of 20";
    part.add(name, "ms", Under(1000.0), slowest);
    Ok(())
}
