//! Makes up a story from a seed, one step at a time.

use fastrand::Rng;
use pod_syncer::NodeMode;

use super::{
    AroundAct, Fault, Feature, HOST_NODES, HostAct, Mishap, NAMES, Name, OWN_NODE, Policy, Setting,
    Step, TenantAct,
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
    weights: [u32; 9],
    /// Of 100: how often the syncer gets to finish its work after a step.
    promptness: u8,
    /// The story is mostly about one name whose pods end and come again behind stale caches.
    races: bool,
    acted: bool,
}

impl Author {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let setting = Setting {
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
            last_crash: (rng.u8(..8) == 0).then(|| rng.u8(0..4)),
        };
        let choices: [&[u32]; 9] = [
            &[30],
            &[2, 8],
            &[0, 4, 16],
            &[0, 0, 3],
            &[4, 12],
            &[0, 0, 3, 10],
            &[0, 2, 6],
            &[0, 6, 6, 16],
            &[1, 4],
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
            acted: false,
            rng,
        };
        if author.races {
            author.names = &NAMES[..1];
            author.weights = [30, 14, 2, 0, 16, 0, 0, 10, 2];
            author.promptness = author.pick(&[0, 30, 70]);
        }
        author
    }

    /// A step that may or may not be possible in `world`.
    pub fn propose(&mut self, world: &World) -> Step {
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
            7 => Step::Fault(self.fault()),
            _ => Step::Run {
                seconds: self.pick(&[1, 1, 2, 2, 6, 12, 12, 65]),
                order: self.rng.u8(..),
            },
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
            FindNoNode, Run, Squat,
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
        ];
        let choices = self.pick(&[endings, others]);
        self.pick(&choices)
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
            AroundAct::DeleteVirtualNode(node),
            AroundAct::TaintHostNode(node, on),
            AroundAct::Heartbeat(node),
            AroundAct::RemoveHostNode(node),
            AroundAct::AddHostNode(node),
            AroundAct::ChangeDriver(node),
        ])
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

    fn fault(&mut self) -> Fault {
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
        if self.races {
            let (stall, recover) = (Fault::Stall(side, Resource::Pod), Fault::Recover(side));
            return self.pick(&[
                stall,
                stall,
                stall,
                recover,
                recover,
                Fault::Compact(side),
                next,
            ]);
        }
        let watched = self.pick(&[
            Resource::Pod,
            Resource::Pod,
            Resource::Pod,
            Resource::Node,
            Resource::ConfigMap,
            Resource::Secret,
        ]);
        let (stall, crash) = (
            Fault::Stall(side, watched),
            Fault::CrashAfterWrites(self.rng.u8(1..4)),
        );
        let recover = Fault::Recover(side);
        self.pick(&[
            Fault::Crash,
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
            Fault::EndWatches(side),
            Fault::Outage(side),
            recover,
            recover,
            recover,
        ])
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
