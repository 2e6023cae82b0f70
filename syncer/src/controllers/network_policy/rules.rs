//! Translates a policy's ingress and egress rules, and keeps a list of what it leaves out.

use std::collections::BTreeSet;

use super::{
    Direction, EGRESS, IpBlock, Peer, Port, Rule, control_plane::Server, ranges::Block, selectors,
};
use crate::{Cidr, Planner, api::*};

/// A copy's rules have at most this many bytes of JSON. Each peer can grow by all the listed ranges, and a copy
/// that the host refuses for its size would isolate no pod.
pub(super) const MOST_BYTES: usize = 256 << 10;
/// The event names at most this many of the parts that were left out.
const MOST_NAMED: usize = 6;

pub(super) struct Translator<'a> {
    planner: &'a Planner,
    namespace: &'a str,
    servers: &'a [Server],
    bytes: usize,
    left_out: Vec<String>,
    left_out_count: usize,
}

/// Holds the host's peers for the peers of one rule.
#[derive(Default)]
struct Allowed {
    peers: Vec<Peer>,
    /// The rule covers the servers at these places in [`Translator::servers`].
    servers: BTreeSet<usize>,
}

impl<'a> Translator<'a> {
    pub fn new(planner: &'a Planner, namespace: &'a str, servers: &'a [Server]) -> Self {
        Self {
            planner,
            namespace,
            servers,
            bytes: 0,
            left_out: Vec::new(),
            left_out_count: 0,
        }
    }

    pub fn rules(&mut self, direction: Direction, rules: &List<Rule>) -> Vec<Rule> {
        let mut on_host = Vec::new();
        for (index, rule) in rules.iter().enumerate() {
            let path = format!("spec.{}[{index}]", direction.rules.name());
            match self.rule(direction, rule, &path) {
                Ok(rules) => on_host.extend(rules),
                Err(why) => self.leave_out(&path, &format!("{why}, and is left out")),
            }
        }
        on_host
    }

    fn rule(&mut self, direction: Direction, rule: &Rule, path: &str) -> Result<Vec<Rule>, String> {
        check_fields(rule, &[Rule::PORTS.name(), direction.peers.name()])?;
        self.make_room(rule.ports())?;
        let (peers, mut allowed) = (&rule[direction.peers], Allowed::default());
        if peers.is_empty() {
            let pods = selectors::of_cluster(&self.planner.names);
            self.add(build!(Peer { pod_selector: pods }), &mut allowed)?;
            if !self.add_blocks(&Block::everything(), &mut allowed)? {
                let what = "names no peer, and allows only this cluster and the listed ranges";
                self.leave_out(path, what);
            }
        }
        for (index, peer) in peers.iter().enumerate() {
            let path = format!("{path}.{}[{index}]", direction.peers.name());
            if let Err(why) = self.peer(peer, &path, &mut allowed) {
                self.leave_out(&path, &format!("{why}, and is left out"));
            }
        }

        let build = |ports: Vec<Port>, peers: Vec<Peer>| {
            let mut rule = Rule::default();
            rule.set_ports(ports);
            rule.put(direction.peers, peers);
            rule
        };
        let mut to_servers = Vec::new();
        for server in allowed.servers.iter().map(|index| &self.servers[*index]) {
            if direction.policy_type == EGRESS.policy_type {
                let port = server.port_opened_by(rule.ports());
                to_servers.extend(port.map(|port| build(vec![port], vec![server.peer.clone()])));
            } else if server.is_pods() {
                allowed.peers.push(server.peer.clone());
            }
        }
        // A rule that has lost all its peers must go too, since it would allow everything.
        let own = (!allowed.peers.is_empty())
            .then(|| build(rule.ports().iter().cloned().collect(), allowed.peers));
        Ok(own.into_iter().chain(to_servers).collect())
    }

    fn peer(&mut self, peer: &Peer, path: &str, allowed: &mut Allowed) -> Result<(), String> {
        if peer.has(Peer::IP_BLOCK) {
            check_fields(peer, &[Peer::IP_BLOCK.name()])?;
            let block = peer.ip_block();
            check_fields(block, &[IpBlock::CIDR.name(), IpBlock::EXCEPT.name()])?;
            if !self.add_blocks(&[Block::read(block)?], allowed)? {
                let what = format!("allows {} only within the listed ranges", block.cidr());
                self.leave_out(path, &what);
            }
            return Ok(());
        }
        check_fields(
            peer,
            &[Peer::POD_SELECTOR.name(), Peer::NAMESPACE_SELECTOR.name()],
        )?;
        let namespaces = Some(peer.namespace_selector()).filter(|it| !it.is_absent());
        if namespaces.is_none() && !peer.has(Peer::POD_SELECTOR) {
            return Err("is empty".into());
        }
        let names = &self.planner.names;
        let pods = selectors::of_pods(names, self.namespace, peer.pod_selector(), namespaces)?;
        self.add(build!(Peer { pod_selector: pods }), allowed)
    }

    /// Allows what the operator permits of the blocks, and returns whether that is all of them.
    fn add_blocks(&mut self, blocks: &[Block], allowed: &mut Allowed) -> Result<bool, String> {
        let listed = (self.planner.options.allow_network_range.iter()).map(|range| range.0);
        for block in blocks {
            for part in listed.clone().filter_map(|range| block.within(range)) {
                let ip_block = part.to_ip_block();
                self.add(build!(Peer { ip_block: ip_block }), allowed)?;
            }
            for (index, server) in self.servers.iter().enumerate() {
                if block.holds(server.ip) && !allowed.servers.contains(&index) {
                    self.make_room(&server.peer)?;
                    allowed.servers.insert(index);
                }
            }
        }
        let permitted = listed.chain(self.servers.iter().map(|server| server.ip.into()));
        Ok((blocks.iter()).all(|block| block.is_covered_by(permitted.clone())))
    }

    fn add(&mut self, peer: Peer, allowed: &mut Allowed) -> Result<(), String> {
        self.make_room(&peer)?;
        allowed.peers.push(peer);
        Ok(())
    }

    fn make_room(&mut self, part: &impl View) -> Result<(), String> {
        self.bytes += part.json().to_string().len();
        match self.bytes <= MOST_BYTES {
            true => Ok(()),
            false => Err(format!(
                "is past the copy's limit of {} KiB",
                MOST_BYTES >> 10
            )),
        }
    }

    pub fn leave_out(&mut self, path: &str, what: &str) {
        self.left_out_count += 1;
        if self.left_out.len() < MOST_NAMED {
            self.left_out.push(format!("{path} {what}."));
        }
    }

    /// Tells the tenant what has been left out, if anything has.
    pub fn message(mut self) -> Option<String> {
        match self.left_out_count {
            0 => return None,
            count if count > MOST_NAMED => {
                let more = count - MOST_NAMED;
                (self.left_out).push(format!("{more} more parts are narrowed too."));
            }
            _ => {}
        }
        let listed = self.planner.options.allow_network_range.iter();
        let listed = match Vec::from_iter(listed.map(Cidr::to_string)).join(", ") {
            listed if listed.is_empty() => "no range".into(),
            listed => listed,
        };
        Some(format!(
            "On the host this policy allows less than it says. {} The operator lists {listed}.",
            self.left_out.join(" ")
        ))
    }
}

/// A field that is newer than the syncer could widen what the copy allows, and could be dropped by the host.
pub(super) fn check_fields(part: &impl View, known: &[&str]) -> Result<(), String> {
    match part.field_names().find(|name| !known.contains(name)) {
        Some(name) => Err(format!("has the unknown field {name}")),
        None => Ok(()),
    }
}
