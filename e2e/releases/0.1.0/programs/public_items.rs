//! Every public item of both crates, with its signature. What a type cannot say is asserted.

use std::{
    collections::BTreeMap,
    fmt::{Debug, Display},
    hash::Hash,
    net::{IpAddr, SocketAddr},
    panic::{RefUnwindSafe, UnwindSafe},
    str::FromStr,
    time::{Duration, SystemTime},
};

use patch_rules::{
    Expiry, Kind, Mismatch, ParseError, Path, Plan, Rules, Side, Step, Target, TestCase, Trace,
    Version,
    json_patch::{Patch, PatchError},
};
use pod_syncer::{
    Action, Builder, Error, Explanation, Handle, NodeMode, NodeSelector, Options, Planner, Purpose,
    Syncer,
};
use prometheus::Registry;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::broadcast;

/// Compiles only if each type has all the traits, and can be shared between threads.
macro_rules! implement {
    ($($type:ty),+: $($bounds:tt)+) => {{
        fn check<T: Send + Sync + Unpin + $($bounds)+>() {}
        $(check::<$type>();)+
    }};
}

pub fn main() -> Result<(), Box<dyn std::error::Error>> {
    patch_rules_traits();
    patch_rules_signatures();
    patch_rules_values()?;
    pod_syncer_traits();
    pod_syncer_signatures();
    default_options();
    purposes();
    a_plan()
}

fn patch_rules_traits() {
    implement!(Rules, Trace: Clone + Debug + Default + UnwindSafe + RefUnwindSafe);
    implement!(Expiry, Mismatch, Plan<'static>, TestCase: Clone + Debug + UnwindSafe + RefUnwindSafe);
    implement!(Step: Clone + Debug + Display + UnwindSafe + RefUnwindSafe);
    implement!(Target: Copy + Debug + Eq + UnwindSafe + RefUnwindSafe);
    implement!(Kind, Side, Version: Copy);
    implement!(Kind, Path, Side, Version: Clone + Debug + Display + Ord + Hash + UnwindSafe + RefUnwindSafe);
    implement!(Kind, Path, Side, Version: FromStr<Err = ParseError>);
    implement!(patch_rules::Error, ParseError: Clone + std::error::Error + UnwindSafe + RefUnwindSafe);
    implement!(ParseError: Eq);
}

fn patch_rules_signatures<'a>() {
    type FileError = patch_rules::Error;

    const _: &str = patch_rules::JSON_SCHEMA;
    const _: usize = patch_rules::MAX_FILE_BYTES;
    let _: fn(&Value, &Value) -> Option<Value> = patch_rules::merge_patch;
    let _: fn(&str, &str) -> Result<Value, FileError> = patch_rules::read_object;
    let _: fn(Patch) -> json_patch::Patch = |patch| patch;

    let _: fn(&str, &str) -> Result<Rules, FileError> = Rules::parse;
    let _: fn(&Rules, &str, &str) -> Result<Rules, FileError> = Rules::with;
    let _: fn(&Rules, &Target, Option<&Value>, &mut Value) -> Trace = Rules::apply;
    let _: fn(&Rules, &Target, &Value, &mut Value) -> Trace = Rules::enforce;
    let _: for<'r> fn(&'r Rules, Kind, &Value) -> Option<&'r Expiry> = Rules::expiry;
    let _: fn(&Rules, Kind, Side, &str) -> bool = Rules::looks_into;
    let _: fn(&Rules) -> &[TestCase] = Rules::tests;
    let _: fn(&Rules, Kind, &Value) -> Vec<FileError> = Rules::lint;
    let _: fn(&Rules, &Target, &'a Value, Value) -> Plan<'a> = Rules::plan;
    let _: fn(&Rules, &Target, &'a Value, &Value) -> Plan<'a> = Rules::filter_merge_patch;
    let _: fn(&Rules, &Target, &'a Value, &Patch) -> Result<Plan<'a>, PatchError> =
        Rules::filter_json_patch;

    let _: fn(&Plan<'a>) -> Option<Value> = Plan::merge_patch;
    let _: fn(&Plan<'a>) -> Option<Patch> = Plan::json_patch;
    let _: for<'p> fn(&'p Plan<'a>) -> &'p Trace = Plan::trace;

    let _: fn(&Trace) -> Option<&str> = |trace| trace.rules().next();
    let _: fn(&Trace) -> &[Step] = Trace::steps;
    let _: [fn(&Step) -> &str; 2] = [Step::rule, Step::verb];
    let _: fn(&Step) -> Option<&str> = Step::reason;
    let _: fn(&Step) -> &Path = Step::path;

    let _: fn(&Path, &'a Value) -> Vec<&'a Value> = Path::select;
    let _: fn(&Path, &Value, &mut Value) = Path::ignore;

    let _: fn(&Expiry) -> &str = Expiry::name;
    let _: fn(&Expiry) -> Option<Duration> = Expiry::after;

    let _: [fn(&TestCase) -> &str; 2] = [TestCase::name, TestCase::file];
    let _: fn(&TestCase) -> usize = TestCase::line;
    let _: fn(&TestCase, &Rules) -> Result<(), Box<Mismatch>> = TestCase::run;
    let _: fn(Mismatch) -> (Value, Value, Trace) = |it| (it.expected, it.actual, it.trace);

    let _: [fn(&FileError) -> &str; 3] =
        [FileError::file, FileError::message, FileError::source_line];
    let _: [fn(&FileError) -> usize; 2] = [FileError::line, FileError::column];

    let _: fn(Kind) -> &'static str = Kind::as_str;
    let _: fn(Kind, &str) -> Result<&'static str, ParseError> = Kind::subresource;
    let _: fn(Side) -> &'static str = Side::as_str;
    // `Side` is exhaustive, so a third variant would break this.
    let _: fn(Side) = |(Side::Host | Side::Virtual)| ();

    let _: fn(u32, u32, u32) -> Version = Version::new;
    let _: fn(Kind, Side) -> Target = Target::new;
    let _: fn(Target, &'static str) -> Target = Target::subresource;
    let _: fn(Target, Version) -> Target = Target::server;
    const _: Target = Target::new(Kind::Pod, Side::Host)
        .subresource("status")
        .server(Version::new(1, 34, 0));
}

fn patch_rules_values() -> Result<(), ParseError> {
    for (kind, name) in [
        (Kind::Pod, "Pod"),
        (Kind::Node, "Node"),
        (Kind::CsiNode, "CSINode"),
    ] {
        assert_eq!((kind, kind.as_str()), (name.parse()?, name));
    }
    for (side, name) in [(Side::Host, "host"), (Side::Virtual, "virtual")] {
        assert_eq!((side, side.as_str()), (name.parse()?, name));
    }
    assert_eq!(Version::new(1, 32, 3), "v1.32.3+k3s1".parse()?);
    assert!(patch_rules::MAX_FILE_BYTES >= 4 << 20);
    Ok(())
}

fn pod_syncer_traits() {
    implement!(Builder, Syncer: Debug);
    implement!(Handle, Planner: Clone + Debug);
    implement!(Error: std::error::Error + From<prometheus::Error>);
    implement!(Options: Clone + Debug + Default + UnwindSafe + RefUnwindSafe);
    implement!(NodeMode: Copy + Debug + Default + Eq);
    implement!(NodeSelector: Clone + Debug + Eq + FromStr<Err = Error> + UnwindSafe + RefUnwindSafe);
    implement!(Action: Clone + Debug + Display + PartialEq + UnwindSafe + RefUnwindSafe);
    implement!(Purpose: Copy + Debug + Eq + Hash + Serialize);
    implement!(Explanation: Clone + Debug + Display + Serialize + UnwindSafe + RefUnwindSafe);
}

fn pod_syncer_signatures() {
    fn sendable<T>(_: impl Future<Output = T> + Send) {}
    fn spawnable(_: impl Future<Output = ()> + Send + 'static) {}

    let _: fn(pod_syncer::Rules) -> pod_syncer::patch_rules::Rules = |rules: Rules| rules;
    let _: fn(pod_syncer::Side, pod_syncer::Version) = |_: Side, _: Version| ();
    let _: fn(pod_syncer::prometheus::Registry) = |_: Registry| ();
    const _: &str = pod_syncer::BUILTIN_RULES;
    let _: fn() -> Rules = pod_syncer::builtin_rules;

    let _: fn(kube::Client, kube::Client, &'static str, String) -> Builder = Syncer::builder;
    let _: fn(kube::Client, kube::Client, String, &'static str) -> Builder = Syncer::builder;
    let _: fn(&Syncer) -> Handle = Syncer::handle;
    let _: fn(Syncer) = |syncer| spawnable(syncer.run(async {}));
    // What cancels it need be neither `Send` nor `'static`.
    let _: fn(Syncer, &std::rc::Rc<()>) =
        |syncer, local| drop(syncer.run(async move { drop(local.clone()) }));

    let _: fn(Builder, Options) -> Builder = Builder::options;
    let _: fn(Builder, Rules) -> Builder = Builder::rules;
    let _: fn(Builder, &Registry) -> Builder = Builder::registry;
    let _: fn(Builder, Box<dyn Fn(&Value) -> bool + Send + Sync>) -> Builder = Builder::filter;
    type Hook = Box<dyn Fn(&Value, &mut Value) -> Result<(), String> + Send + Sync>;
    let _: fn(Builder, Hook) -> Builder = Builder::hook;
    let _: fn(Builder) -> Result<Syncer, Error> = Builder::build;

    let _: fn(&Handle) = |handle| sendable::<()>(handle.ready());
    let _: fn(&Handle) -> BTreeMap<String, String> = Handle::failing;
    let _: fn(&Handle) -> broadcast::Receiver<Action> = Handle::subscribe;
    let _: fn(&Handle, Rules) = Handle::set_rules;
    let _: fn(&Handle, &str, String) = Handle::hold;
    let _: fn(&Handle, &str, &'static str) = Handle::hold;
    let _: fn(&Handle, &str) = Handle::release;
    let _: fn(&Handle, &str, &str) = |handle, namespace, pod| {
        sendable::<Result<Explanation, Error>>(handle.explain(namespace, pod))
    };
    let _: fn(&Explanation) -> bool = Explanation::pod_exists;

    let _: fn(&str, &str, Options) -> Result<Planner, Error> = Planner::new;
    let _: fn(Planner, Rules) -> Planner = Planner::rules;
    let _: fn(Planner, Version, Version) -> Planner = Planner::versions;
    let _: fn(&Planner, Option<&Value>, Option<&Value>, SystemTime) -> Vec<Action> = Planner::plan;

    let _: fn(&Action) -> Purpose = Action::purpose;
    let _: fn(&Action) -> Side = Action::side;
    let _: [fn(&Action) -> &str; 2] = [Action::kind, Action::name];
    let _: fn(&Action) -> &Value = Action::body;

    let _ = [NodeMode::Used, NodeMode::All, NodeMode::Placeholder];
    let _: fn(prometheus::Error) -> Error = Error::Metrics;
    let _: fn(Error) = |error| match error {
        Error::Invalid {
            setting, problem, ..
        } => drop::<(&'static str, String)>((setting, problem)),
        Error::Unavailable { side, problem, .. } => drop::<(Side, String)>((side, problem)),
        _ => {}
    };
}

fn default_options() {
    let options = Options::default();
    macro_rules! defaults {
        ($($field:ident: $type:ty = $default:expr,)+) => {$(
            let (value, default): ($type, $type) = (options.$field, $default);
            assert_eq!(value, default, stringify!($field));
        )+};
    }
    defaults! {
        node_mode: NodeMode = NodeMode::Used,
        node_selector: Option<NodeSelector> = None,
        node_images: bool = false,
        node_linger: Duration = Duration::from_secs(60),
        node_write_back: Vec<String> = Vec::new(),
        test_node_grace: Duration = Duration::from_secs(60),
        workload_service_account: Option<String> = None,
        api_address: Option<SocketAddr> = None,
        dns_address: Option<IpAddr> = None,
        wait_for_dns: bool = false,
        cluster_domain: String = "cluster.local".into(),
        hosts_image: String = "docker.io/library/busybox:1.37".into(),
        allow_priority_class: Vec<String> = Vec::new(),
        allow_runtime_class: Vec<String> = Vec::new(),
        allow_scheduler: Vec<String> = Vec::new(),
        allow_csi_driver: Vec<String> = Vec::new(),
        leader_elect: bool = false,
        lease_duration: Duration = Duration::from_secs(15),
        dry_run: bool = false,
        accept_pairing: Option<String> = None,
    }
    assert_eq!(NodeMode::default(), NodeMode::Used);
}

fn purposes() {
    use Purpose::*;
    let all = [
        Create,
        Bind,
        Status,
        Fail,
        Delete,
        Expire,
        Update,
        Metadata,
        Images,
        Deadline,
        Tolerations,
        Scheduling,
        Debug,
        Resize,
        Readiness,
        Tokens,
        Record,
    ];
    let names = "create bind status fail delete expire update metadata images deadline \
        tolerations scheduling debug resize readiness tokens record";
    assert_eq!(json!(all), Value::from_iter(names.split(' ')));
}

fn a_plan() -> Result<(), Box<dyn std::error::Error>> {
    let pod = json!({
        "metadata": {"name": "web", "namespace": "default", "uid": "1"},
        "spec": {"containers": [{"name": "web", "image": "nginx"}]},
    });
    let planner = Planner::new("shop", "tenants", Options::default())?;
    let actions = planner.plan(Some(&pod), None, SystemTime::now());
    let first = &actions[0];
    assert_eq!(
        (first.purpose(), first.side(), first.kind(), first.name()),
        (Purpose::Create, Side::Host, "Pod", "web-x-default-x-shop")
    );
    assert_eq!(first.body()["spec"]["containers"][0]["image"], "nginx");
    assert!(matches!(
        Planner::new("Shop", "tenants", Options::default()),
        Err(Error::Invalid {
            setting: "name",
            ..
        })
    ));
    Ok(())
}
