//! This module generates a random schedule from a seed, one step at a time.

use fastrand::Rng;
use pod_syncer::NodeMode;

use super::{
    ClaimAct, Competition, Fault, Feature, HOST_NODES, HostAct, NAMES, Name, NodeOrMountAct,
    OWN_NODE, Policy, ProcessFault, RequestFault, Role, ServiceAct, Setting, Step, TenantAct, Undo,
    copies, data, devices,
};
use crate::{
    actors,
    server::Resource,
    world::{Side, World},
};

/// The generator draws a new mix of steps for each schedule, since a rare race shows only in a
/// schedule that is mostly about it.
pub(crate) struct Generator {
    rng: Rng,
    pub setting: Setting,
    pub length: usize,
    names: &'static [Name],
    /// These are the weights of the kinds of step, in the order in which [`Self::propose`] lists
    /// them.
    weights: [u32; 12],
    /// This is the chance, in percent, that the syncer gets to finish its work after a step.
    run_chance: u8,
    /// If this is true, the schedule is mostly about one name, whose pods end and are created again
    /// while caches are stale.
    races: bool,
    /// If this is true, the schedule creates and deletes Services and claims.
    has_services: bool,
    /// If this is set, a controller begins to undo these writes at some step.
    undo: Option<Undo>,
    /// These steps are already decided. The last one in the list comes next.
    planned: Vec<Step>,
    acted: bool,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let has_services = rng.u8(..4) == 0;
        let mut setting = Setting {
            host_minor: rng.u32(29..=34),
            virtual_minor: rng.u32(29..=34),
            node_mode: pick(
                &mut rng,
                &[
                    NodeMode::Used,
                    NodeMode::Used,
                    NodeMode::Used,
                    NodeMode::All,
                    NodeMode::Placeholder,
                ],
            ),
            short_pages: rng.u8(..8) == 0,
            watches_end: rng.u8(..8) == 0,
            // Schedules with two replicas cost several times as much. Choosing them by seed, and
            // not by chance, gives every short run its share.
            leader_elect: seed % 16 == 5,
            host_services: has_services && rng.bool(),
            wait_for_dns: has_services && rng.bool(),
            virtual_scheduler: seed % 5 == 3,
            syncs_policies: matches!(seed % 11, 1 | 4),
            syncs_services: matches!(seed % 11, 4 | 7),
            syncs_claims: matches!(seed % 11, 9 | 10),
            syncs_resource_claims: seed % 13 == 12,
            pinged: !seed.is_multiple_of(3),
            jitter: rng.u16(..),
            last_crash: (rng.u8(..8) == 0).then(|| rng.u8(0..4)),
            competition: (seed % 7 == 2).then(|| Competition {
                node_controllers: rng.u8(..4) > 0,
                problem_detector: rng.u8(..3) == 0,
                dedicated_nodes: rng.u8(..3) == 0,
                host_tolerates: rng.u8(..4) > 0,
                not_ready_rule: rng.u8(..3) == 0,
                lag: pick(&mut rng, &[0, 0, 0, 1, 5]),
            }),
        };
        let mut undo = None;
        if setting.competition.is_some() {
            undo = rng.bool().then(|| pick(&mut rng, &Undo::ALL));
            // A competitor can overtake a restarting syncer, and so change how a pod ends. These
            // schedules keep only the restart at rest.
            setting.last_crash = setting.last_crash.map(|_| 0);
        }
        if setting.virtual_scheduler {
            setting.node_mode = NodeMode::All;
        }
        if setting.syncs_resource_claims {
            // Only 1.34 has the API, and one host in eight lacks it.
            setting.virtual_minor = 34;
            setting.host_minor = if seed.is_multiple_of(8) { 33 } else { 34 };
        }
        let choices: [&[u32]; 12] = [
            &[30],
            &[2, 8],
            &[0, 4, 16],
            &[0, 0, 3],
            &[4, 12],
            &[0, 0, 3, 10],
            &[0, 2, 6],
            &[0, 6, 6, 16],
            &[1, 4],
            if has_services { &[6, 16] } else { &[0] },
            if setting.leader_elect { &[6, 14] } else { &[0] },
            if setting.competition.is_some() {
                &[8, 20]
            } else {
                &[0]
            },
        ];
        let mut generator = Self {
            undo,
            setting,
            length: rng.usize(8..48),
            names: pick(
                &mut rng,
                &[
                    &NAMES[..1],
                    &NAMES[..1],
                    &NAMES[..2],
                    &NAMES[2..],
                    &NAMES[1..],
                ],
            ),
            weights: choices.map(|weights| pick(&mut rng, weights)),
            run_chance: pick(&mut rng, &[10, 40, 40, 80]),
            races: rng.u8(..4) == 0,
            has_services,
            planned: Vec::new(),
            acted: false,
            rng,
        };
        if generator.races {
            generator.names = &NAMES[..1];
            generator.weights[..9].copy_from_slice(&[30, 14, 2, 0, 16, 0, 0, 10, 2]);
            generator.run_chance = generator.pick(&[0, 30, 70]);
        }
        generator
    }

    /// Proposes the next step, which may turn out to be impossible in `world`.
    pub fn propose(&mut self, world: &World) -> Step {
        if let Some(step) = self.planned.pop() {
            return step;
        }
        if std::mem::take(&mut self.acted) {
            let order = self.rng.u8(..);
            if self.rng.u8(..100) < self.run_chance {
                return Step::Run {
                    seconds: self.pick(&[0, 0, 0, 1]),
                    order,
                };
            } else if self.rng.bool() {
                return Step::Deliver {
                    count: self.rng.u8(1..8),
                    order,
                };
            }
        }
        self.acted = true;
        let name = self.pick(self.names);
        if !self.setting.copied_kinds().is_empty() && self.rng.bool() {
            return copies::propose(&mut self.rng, &self.setting, name);
        }
        if self.setting.syncs_claims && self.rng.bool() {
            return data::propose(&mut self.rng, name);
        }
        if self.setting.syncs_resource_claims && self.rng.u8(..4) == 0 {
            return devices::propose(&mut self.rng, name);
        }
        let mut draw = self.rng.u32(..self.weights.iter().sum::<u32>());
        let kind = self
            .weights
            .iter()
            .take_while(|weight| draw.checked_sub(**weight).map(|rest| draw = rest).is_some())
            .count();
        match kind {
            0 => self.progress(world, name),
            1 => Step::Tenant(name, self.ending_by_tenant()),
            2 => Step::Tenant(name, self.edit()),
            3 => Step::Tenant(
                name,
                self.pick(&[TenantAct::Fail, TenantAct::Bind, TenantAct::StripMarks]),
            ),
            4 => Step::Host(name, self.host_act()),
            5 => Step::NodeOrMount(self.node_or_mount()),
            6 => self.admission(),
            7 => self.fault(),
            8 => Step::Run {
                seconds: self.pick(&[1, 1, 2, 2, 6, 12, 12, 65]),
                order: self.rng.u8(..),
            },
            9 => self.service_or_claim(name),
            10 => self.change_of_leader(world, name),
            _ => self.provocation(world, name),
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        pick(&mut self.rng, choices)
    }

    /// Returns a step that could happen next to this pod if nobody interfered.
    fn progress(&mut self, world: &World, name: Name) -> Step {
        if world.virtual_pod(name).is_none() && (world.host_pod(name).is_none() || self.rng.bool())
        {
            return Step::Create(name, self.features());
        }
        let mut steps = actors::due(world, name);
        steps.extend(actors::possible(
            world,
            name,
            self.pick(&HOST_NODES),
            self.pick(&[0, 0, 1, 143]),
        ));
        self.rng.choice(steps).unwrap_or(Step::Run {
            seconds: 0,
            order: self.rng.u8(..),
        })
    }

    fn features(&mut self) -> Vec<Feature> {
        let placement = self.pick(&[
            Feature::SchedulingGate,
            Feature::SchedulingGate,
            Feature::Node(HOST_NODES[0]),
            Feature::Node(OWN_NODE),
        ]);
        let percentages = [
            (Feature::Job, 60),
            (placement, 20),
            (Feature::ReadinessGate, 20),
            (Feature::Requests, 25),
            (Feature::Mount(Resource::ConfigMap), 15),
            (Feature::Mount(Resource::Secret), 10),
            (Feature::Token, 15),
            (Feature::ForgedMarks, 10),
            (Feature::Claim, if self.has_services { 30 } else { 0 }),
            (Feature::NoLinks, if self.has_services { 15 } else { 0 }),
        ];
        let mut features: Vec<_> = percentages
            .into_iter()
            .filter(|(_, chance)| self.rng.u8(..100) < *chance)
            .map(|(feature, _)| feature)
            .collect();
        if self.setting.syncs_claims && !features.contains(&Feature::Claim) && self.rng.u8(..4) > 0
        {
            features.push(Feature::Claim);
        }
        if self.setting.competition.is_some() && self.rng.u8(..4) == 0 {
            features.push(Feature::Toleration(self.pick(&[None, Some(5)])));
        }
        if self.setting.syncs_resource_claims && self.rng.u8(..5) > 0 {
            let from_template = self.rng.bool();
            features.push(Feature::Device { from_template });
        }
        let contested = match self.undo {
            Some(undo) if undo.is_of_copies() => {
                let kind = self.pick(&[Resource::ConfigMap, Resource::Secret]);
                Some(Feature::Mount(kind))
            }
            Some(Undo::HostPodGate) => Some(Feature::ReadinessGate),
            _ => None,
        };
        features.extend(contested.filter(|feature| !features.contains(feature)));
        features
    }

    /// Returns a step that gives the competing controllers something to do.
    fn provocation(&mut self, world: &World, name: Name) -> Step {
        use NodeOrMountAct::{
            CordonHostNode, CordonVirtualNode, DedicateHostNode, Heartbeat, HostNodeCondition,
            Mounted, TaintByCondition, TaintHostNode,
        };
        let (node, on) = (self.pick(&HOST_NODES), self.rng.u8(..3) > 0);
        if let Some(undo) = self.undo
            && self.rng.bool()
        {
            let kind = self.pick(&[Resource::ConfigMap, Resource::Secret]);
            return match undo {
                _ if world.undo.is_none() => Step::Undo(undo),
                Undo::NodeTaint => Step::NodeOrMount(TaintHostNode(node, on)),
                _ if undo.is_of_copies() => {
                    Step::NodeOrMount(Mounted(kind, Some(self.rng.u8(1..4))))
                }
                Undo::HostPodGate => Step::Tenant(name, TenantAct::Approve(on)),
                Undo::Event => Step::Host(name, HostAct::Event),
                _ => Step::NodeOrMount(Heartbeat(node)),
            };
        }
        if self.rng.u8(..16) == 0 {
            return Step::Admission(Policy::TolerateDedicated, on);
        }
        let (kind, status) = self.pick(&[
            ("Ready", "False"),
            ("Ready", "False"),
            ("Ready", "Unknown"),
            ("Ready", "True"),
            ("Ready", "True"),
            ("MemoryPressure", "True"),
            ("MemoryPressure", "False"),
        ]);
        let act = self.pick(&[
            DedicateHostNode(node, on),
            DedicateHostNode(node, on),
            HostNodeCondition(node, kind, status),
            HostNodeCondition(node, kind, status),
            TaintByCondition(node),
            CordonHostNode(node, on),
            CordonVirtualNode(node, on),
        ]);
        if matches!(act, HostNodeCondition(..) | CordonHostNode(..)) && self.rng.bool() {
            self.planned.push(Step::NodeOrMount(TaintByCondition(node)));
        }
        Step::NodeOrMount(act)
    }

    fn ending_by_tenant(&mut self) -> TenantAct {
        use TenantAct::{Delete, Evict};
        self.pick(&[
            Delete(None),
            Delete(None),
            Delete(Some(60)),
            Delete(Some(0)),
            Delete(Some(0)),
            Evict,
        ])
    }

    fn edit(&mut self) -> TenantAct {
        use TenantAct::{Approve, Deadline, Debug, Image, Label, Resize, Tolerate};
        let value = self.rng.u8(1..4);
        self.pick(&[
            Label(Some(value)),
            Label(None),
            Image(value),
            Tolerate,
            Deadline,
            Approve(true),
            Approve(false),
            Debug,
            Resize(value),
        ])
    }

    fn host_act(&mut self) -> HostAct {
        use HostAct::{
            AddCondition, Annotate, Delete, Event, Evict, EvictUnderPressure, Finalizer,
            FindNoNode, Run, StripLabel, TakeName,
        };
        let endings = [
            Evict,
            Evict,
            EvictUnderPressure,
            Delete(None),
            Delete(Some(60)),
            Delete(Some(0)),
            Delete(Some(0)),
        ];
        let others = [
            FindNoNode,
            Run { ready: false },
            Annotate,
            AddCondition,
            Finalizer(true),
            Event,
            TakeName,
            StripLabel,
        ];
        let choices = self.pick(&[&endings[..], &others]);
        self.pick(choices)
    }

    fn node_or_mount(&mut self) -> NodeOrMountAct {
        let (node, value) = (self.pick(&HOST_NODES), self.rng.u8(1..4));
        let (mounted, on) = (
            self.pick(&[Resource::ConfigMap, Resource::Secret]),
            self.rng.bool(),
        );
        self.pick(&[
            NodeOrMountAct::Mounted(mounted, Some(value)),
            NodeOrMountAct::Mounted(mounted, Some(value)),
            NodeOrMountAct::Mounted(mounted, None),
            NodeOrMountAct::MakeNode(OWN_NODE),
            NodeOrMountAct::MakeNode(HOST_NODES[1]),
            NodeOrMountAct::MakeTestNode,
            NodeOrMountAct::LabelVirtualNode(node),
            NodeOrMountAct::CordonVirtualNode(node, on),
            NodeOrMountAct::CordonVirtualNode(node, on),
            NodeOrMountAct::DeleteVirtualNode(node),
            NodeOrMountAct::TaintHostNode(node, on),
            NodeOrMountAct::Heartbeat(node),
            NodeOrMountAct::RemoveHostNode(node),
            NodeOrMountAct::AddHostNode(node),
            NodeOrMountAct::ChangeDriver(node),
        ])
    }

    fn service_or_claim(&mut self, name: Name) -> Step {
        use ServiceAct::{AddApi, AddDns, Delete, DeleteDns, MakeHeadless, Write};
        // Most Services go into the namespace of the schedule's pods, where they affect service
        // links.
        let other = self.pick(&NAMES);
        let (service, port) = (self.pick(&[name, name, other]), self.rng.u16(80..82));
        let write = Write(service, port);
        match self.rng.u8(..4) {
            // These acts choose their own addresses, as vcluster's proxy does.
            1.. if self.setting.syncs_services => {
                Step::Service(self.pick(&[AddApi, AddDns, DeleteDns]))
            }
            0 => Step::Claim(
                name,
                self.pick(&[
                    ClaimAct::Copy,
                    ClaimAct::Copy,
                    ClaimAct::TakeName,
                    ClaimAct::Delete,
                ]),
            ),
            _ => Step::Service(self.pick(&[
                write,
                write,
                write,
                write,
                MakeHeadless(service),
                Delete(service),
                Delete(service),
                AddApi,
                AddDns,
                DeleteDns,
            ])),
        }
    }

    /// Usually plans a whole sequence of steps, since single random steps would seldom interrupt a
    /// leader at work and then wait until its Lease expires.
    fn change_of_leader(&mut self, world: &World, name: Name) -> Step {
        let side = self.pick(&[Side::Host, Side::Host, Side::Virtual]);
        let process_fault = self.pick(&[
            ProcessFault::Crash,
            ProcessFault::Stop,
            ProcessFault::Freeze,
            ProcessFault::Partition(side),
        ]);
        let order = self.rng.u8(..);
        match self.rng.u8(..6) {
            0 => return Step::Replica(Role::Standby, process_fault),
            1 => return Step::Resume,
            _ => {}
        }
        let request_fault = RequestFault::Slow(self.pick(&[3, 12, 20, 33]));
        let slow = self.rng.bool().then_some(Step::Fault(Fault::Next {
            side,
            write: true,
            request_fault,
        }));
        self.planned.extend(slow);
        let sequence = [
            self.progress(world, name),
            Step::Deliver {
                count: self.rng.u8(1..8),
                order,
            },
            Step::Replica(Role::Leader, process_fault),
            Step::Run {
                seconds: self.pick(&[1, 9, 12, 17, 17, 20]),
                order,
            },
        ];
        self.planned.extend(sequence);
        if self.rng.bool() {
            self.planned.push(Step::Resume);
        }
        self.planned.reverse();
        self.propose(world)
    }

    fn admission(&mut self) -> Step {
        let policy = self.pick(&[
            Policy::InjectSidecar,
            Policy::MirrorImages,
            Policy::AddLabelAndToleration,
            Policy::AddGate,
            Policy::DefaultRequests,
            Policy::RefusePods,
            Policy::RefuseImageEdits,
            Policy::RefuseLabelEdits,
            Policy::RefuseCopies,
        ]);
        Step::Admission(policy, self.rng.u8(..3) > 0)
    }

    /// Plans a sequence in which a host pod runs and ends while the syncer cannot see the host,
    /// since single random steps would seldom fit all that between two deliveries.
    fn unobserved_pod_life(&mut self) -> Step {
        use HostAct::{Delete, End, Evict, Exit, Remove, Run, Schedule};
        let (name, code) = (self.pick(self.names), self.pick(&[0, 0, 1]));
        let (node, crash) = (self.pick(&HOST_NODES), self.rng.bool());
        let (running, ended) = (Run { ready: true }, End(code));
        let end = self.pick(&[
            [ended, Delete(None), Remove],
            [Evict, ended, Remove],
            [Delete(None), ended, Remove],
            [running, Exit(code), Delete(Some(0))],
        ]);
        let life = [Schedule(node), running].into_iter().chain(end);
        self.planned.extend(life.map(|act| Step::Host(name, act)));
        let history_loss = self.pick(&[Fault::Restart, Fault::Restart, Fault::Compact]);
        if !crash || self.rng.bool() {
            self.planned.push(Step::Fault(history_loss(Side::Host)));
        }
        self.planned.push(Step::Fault(Fault::Recover(Side::Host)));
        self.planned.reverse();
        match crash {
            true => Step::Replica(Role::Leader, ProcessFault::Crash),
            false => Step::Fault(Fault::Outage(Side::Host)),
        }
    }

    fn fault(&mut self) -> Step {
        use RequestFault::{FailsLate, NoReply, Refused, ReplyLost};
        let side = self.pick(&[Side::Host, Side::Virtual]);
        let request_fault = self.pick(&[
            Refused(409),
            Refused(429),
            Refused(500),
            FailsLate,
            ReplyLost,
            ReplyLost,
            NoReply,
        ]);
        let next = Fault::Next {
            side,
            write: request_fault == Refused(409) || self.rng.u8(..4) > 0,
            request_fault,
        };
        if self.rng.u8(..12) == 0 {
            return self.unobserved_pod_life();
        }
        if self.races {
            let (stall, recover) = (Fault::Stall(side, Resource::Pod), Fault::Recover(side));
            return Step::Fault(self.pick(&[
                stall,
                stall,
                stall,
                recover,
                recover,
                Fault::Compact(side),
                Fault::Restart(side),
                next,
            ]));
        }
        if self.rng.u8(..8) == 0 {
            return Step::Replica(
                Role::Leader,
                self.pick(&[ProcessFault::Crash, ProcessFault::Stop]),
            );
        }
        let watched = self.pick(&[
            Resource::Pod,
            Resource::Pod,
            Resource::Pod,
            Resource::Node,
            Resource::ConfigMap,
            Resource::Secret,
        ]);
        let watched = if self.has_services {
            self.pick(&[watched, watched, Resource::Service, Resource::Claim])
        } else {
            watched
        };
        let watched = match self.setting.copied_kinds() {
            kinds if !kinds.is_empty() && self.rng.bool() => self.pick(&kinds),
            _ if self.setting.syncs_claims => {
                self.pick(&[watched, Resource::Claim, Resource::Claim, Resource::Volume])
            }
            _ => watched,
        };
        let (stall, crash) = (
            Fault::Stall(side, watched),
            Fault::CrashAfterWrites(self.rng.u8(1..4)),
        );
        let recover = Fault::Recover(side);
        Step::Fault(self.pick(&[
            crash,
            crash,
            next,
            next,
            next,
            next,
            stall,
            stall,
            stall,
            Fault::Compact(side),
            Fault::Restart(side),
            Fault::EndWatches(side),
            Fault::Outage(side),
            recover,
            recover,
            recover,
        ]))
    }
}

pub(super) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
