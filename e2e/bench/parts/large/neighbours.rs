//! This module measures what others can do to the syncer: clients of its port, its rule files, and
//! a webhook that hangs.

use std::fs;
use std::time::Duration;

use anyhow::Result;
use e2e::{Admission, Verdict, Webhook, eventually};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{RULE_FILE, RULES_HEADER, add_peak};
use crate::client::for_each;
use crate::driver::{Driver, NAMESPACE, names};
use crate::figure::Part;
use crate::figure::Target::Under;
use crate::node::PROBE;
use crate::progress::log;
use crate::testbed::Testbed;

pub async fn all(testbed: &Testbed, driver: &Driver, part: &mut Part) -> Result<()> {
    unfinished_headers(testbed, part).await?;

    let regex = "remove: b, when: {path: a, matches: '(a{1000}){300}'}";
    rule_file(testbed, part, "40 rules with a huge regex", regex, 40).await?;
    let maps = format!("set: {{path: a, value: [{}]}}", "{a: 1},".repeat(570_000));
    rule_file(testbed, part, "A rule file of 4 MB of small maps", &maps, 1).await?;

    hung_webhook(testbed, driver, part).await
}

async fn unfinished_headers(testbed: &Testbed, part: &mut Part) -> Result<()> {
    let address = testbed.syncer()?.address();
    // Half of the clients stay under the limit on a header's size, and so are not refused at once.
    let headers =
        [15_000, 400_000].map(|size| format!("GET / HTTP/1.1\r\nA: {}", "a".repeat(size)));
    let mut clients = Vec::new();
    for header in headers.iter().cycle().take(500) {
        let mut client = TcpStream::connect(address).await?;
        // The write may fail or hang, since the syncer may close the connection or stop reading.
        let write = client.write_all(header.as_bytes());
        timeout(Duration::from_millis(100), write).await.ok();
        clients.push(client);
    }
    testbed.usage().settle().await?;
    add_peak(part, testbed, "500 clients that never finish a header")
}

/// Restarts the syncer, and gives it a rule file with `count` copies of this rule.
async fn rule_file(
    testbed: &Testbed,
    part: &mut Part,
    what: &str,
    rule: &str,
    count: usize,
) -> Result<()> {
    testbed.restart().await?;
    let syncer = testbed.syncer()?;
    let path = syncer.launch().file(RULE_FILE);
    let usual = fs::read(&path)?;
    let verdicts = || {
        let text = syncer.log();
        text.matches("rules loaded").count() + text.matches("last good rules").count()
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
    let text = syncer.log();
    log(&format!("{:.200}", text.lines().last().unwrap_or_default()));
    add_peak(part, testbed, what)?;
    replace_with(&usual).await
}

async fn hung_webhook(testbed: &Testbed, driver: &Driver, part: &mut Part) -> Result<()> {
    let (other, bystander) = (testbed.driver_in("other").await?, names(PROBE, 1));
    let held = names(PROBE, 40);
    tokio::try_join!(driver.burst(&held), other.burst(&bystander))?;
    let statuses = Admission::of("UPDATE", "pods/status", NAMESPACE);
    let webhook = Webhook::start(testbed.virtual_plane(), statuses, || Verdict::Hang).await?;
    let restart = async |name: &str| driver.restart_on_host(name, 1).await.map(drop);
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
