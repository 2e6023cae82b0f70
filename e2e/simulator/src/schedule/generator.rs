//! Makes up a story from a seed, one step at a time.

use fastrand::Rng;
use pod_syncer::NodeMode;

use super::{
    AroundAct, ClaimAct, Fault, Feature, HOST_NODES, HostAct, Mishap, NAMES, Name, OWN_NODE,
    Policy, Role, ServiceAct, Setting, Step, TenantAct, Trouble,
};
use crate::{
    actors,
    server::Resource,
    world::{Side, World},
};

/// Each story draws its own mix, since a rare race needs a story that is mostly about it.
pub(crate) struct Author {
    rng: Rng,
    pub setting: Setting,
    pub length: usize,
    names: &'static [Name],
    /// The weights of the kinds of step, in the order of [`Self::propose`].
    weights: [u32; 11],
    /// Of 100: how often the syncer gets to finish its work after a step.
    promptness: u8,
    /// The story is mostly about one name whose pods end and come again behind stale caches.
    races: bool,
    /// Services and claims come and go.
    has_services: bool,
    /// Steps that are decided already, the next one last.
    planned: Vec<Step>,
    acted: bool,
}

impl Author {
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
            // These cost several times as much. Going by the seed gives every short run its share.
            leader_elect: seed % 16 == 5,
            host_services: has_services && rng.bool(),
            wait_for_dns: has_services && rng.bool(),
            virtual_scheduler: seed % 5 == 3,
            pinged: !seed.is_multiple_of(3),
            jitter: rng.u16(..),
            last_crash: (rng.u8(..8) == 0).then(|| rng.u8(0..4)),
        };
        if setting.virtual_scheduler {
            setting.node_mode = NodeMode::All;
        }
        let choices: [&[u32]; 11] = [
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
        ];
        let mut author = Self {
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
            promptness: pick(&mut rng, &[10, 40, 40, 80]),
            races: rng.u8(..4) == 0,
            has_services,
            planned: Vec::new(),
            acted: false,
            rng,
        };
        if author.races {
            author.names = &NAMES[..1];
            author.weights[..9].copy_from_slice(&[30, 14, 2, 0, 16, 0, 0, 10, 2]);
            author.promptness = author.pick(&[0, 30, 70]);
        }
        author
    }

    /// A step that may or may not be possible in `world`.
    pub fn propose(&mut self, world: &World) -> Step {
        if let Some(step) = self.planned.pop() {
            return step;
        }
        if std::mem::take(&mut self.acted) {
            let order = self.rng.u8(..);
            if self.rng.u8(..100) < self.promptness {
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
            5 => Step::Around(self.around()),
            6 => self.admission(),
            7 => self.fault(),
            8 => Step::Run {
                seconds: self.pick(&[1, 1, 2, 2, 6, 12, 12, 65]),
                order: self.rng.u8(..),
            },
            9 => self.service_or_claim(name),
            _ => self.change_of_leader(world, name),
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        pick(&mut self.rng, choices)
    }

    /// What would happen next to this pod if nobody interfered.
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
        percentages
            .into_iter()
            .filter(|(_, chance)| self.rng.u8(..100) < *chance)
            .map(|(feature, _)| feature)
            .collect()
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
            FindNoNode, Run, Squat, StripLabel,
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
            Squat,
            StripLabel,
        ];
        let choices = self.pick(&[&endings[..], &others]);
        self.pick(choices)
    }

    fn around(&mut self) -> AroundAct {
        let (node, value) = (self.pick(&HOST_NODES), self.rng.u8(1..4));
        let (mounted, on) = (
            self.pick(&[Resource::ConfigMap, Resource::Secret]),
            self.rng.bool(),
        );
        self.pick(&[
            AroundAct::Mounted(mounted, Some(value)),
            AroundAct::Mounted(mounted, Some(value)),
            AroundAct::Mounted(mounted, None),
            AroundAct::MakeNode(OWN_NODE),
            AroundAct::MakeNode(HOST_NODES[1]),
            AroundAct::MakeTestNode,
            AroundAct::LabelVirtualNode(node),
            AroundAct::CordonVirtualNode(node, on),
            AroundAct::CordonVirtualNode(node, on),
            AroundAct::DeleteVirtualNode(node),
            AroundAct::TaintHostNode(node, on),
            AroundAct::Heartbeat(node),
            AroundAct::RemoveHostNode(node),
            AroundAct::AddHostNode(node),
            AroundAct::ChangeDriver(node),
        ])
    }

    fn service_or_claim(&mut self, name: Name) -> Step {
        use ServiceAct::{AddApi, AddDns, Delete, DeleteDns, MakeHeadless, Write};
        // Most are in the namespace of the story's pods.
        let other = self.pick(&NAMES);
        let (service, port) = (self.pick(&[name, name, other]), self.rng.u16(80..82));
        let write = Write(service, port);
        match self.rng.u8(..4) {
            0 => Step::Claim(
                name,
                self.pick(&[
                    ClaimAct::Copy,
                    ClaimAct::Copy,
                    ClaimAct::Squat,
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

    /// Mostly a whole scene, since chance would seldom catch a leader at work and then outwait its Lease.
    fn change_of_leader(&mut self, world: &World, name: Name) -> Step {
        let side = self.pick(&[Side::Host, Side::Host, Side::Virtual]);
        let trouble = self.pick(&[
            Trouble::Crash,
            Trouble::Stop,
            Trouble::Freeze,
            Trouble::Partition(side),
        ]);
        let order = self.rng.u8(..);
        match self.rng.u8(..6) {
            0 => return Step::Replica(Role::Standby, trouble),
            1 => return Step::Resume,
            _ => {}
        }
        let mishap = Mishap::Slow(self.pick(&[3, 12, 20, 33]));
        let slow = self.rng.bool().then_some(Step::Fault(Fault::Next {
            side,
            write: true,
            mishap,
        }));
        self.planned.extend(slow);
        let scene = [
            self.progress(world, name),
            Step::Deliver {
                count: self.rng.u8(1..8),
                order,
            },
            Step::Replica(Role::Leader, trouble),
            Step::Run {
                seconds: self.pick(&[1, 9, 12, 17, 17, 20]),
                order,
            },
        ];
        self.planned.extend(scene);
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

    /// A whole scene in which a host pod gets as far as it likes while the syncer cannot look, since chance
    /// would seldom fit a pod's end between two deliveries.
    fn blind_spell(&mut self) -> Step {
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
        let forgetting = self.pick(&[Fault::Restart, Fault::Restart, Fault::Compact]);
        if !crash || self.rng.bool() {
            self.planned.push(Step::Fault(forgetting(Side::Host)));
        }
        self.planned.push(Step::Fault(Fault::Recover(Side::Host)));
        self.planned.reverse();
        match crash {
            true => Step::Replica(Role::Leader, Trouble::Crash),
            false => Step::Fault(Fault::Outage(Side::Host)),
        }
    }

    fn fault(&mut self) -> Step {
        use Mishap::{FailsLate, NoReply, Refused, ReplyLost};
        let side = self.pick(&[Side::Host, Side::Virtual]);
        let mishap = self.pick(&[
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
            write: mishap == Refused(409) || self.rng.u8(..4) > 0,
            mishap,
        };
        if self.rng.u8(..12) == 0 {
            return self.blind_spell();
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
            return Step::Replica(Role::Leader, self.pick(&[Trouble::Crash, Trouble::Stop]));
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

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
