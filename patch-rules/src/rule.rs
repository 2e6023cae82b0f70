//! One entry under `rules`.

use serde_json::Value;

use crate::{
    Error, Kind, Path, Side, Target, condition::Condition, edit::Edit, error::Place, fields::Name,
    identity, path::Segment, rewrite::Rewrite, target::NO_SUBRESOURCE, version::Range, yaml::Node,
};

const VERBS: [&str; 6] = ["keep", "ignore", "once", "remove", "set", "rewrite"];

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub name: Name,
    pub reason: Option<String>,
    pub kind: Kind,
    pub to: Side,
    /// Empty for all.
    subresources: Vec<&'static str>,
    server: Option<Range>,
    pub when: Vec<Condition>,
    pub guards: bool,
    pub actions: Vec<Action>,
    /// What a `rewrite` does to writes in the other direction.
    pub back: Vec<Action>,
}

#[derive(Clone, Debug)]
pub(crate) struct Action {
    pub verb: &'static str,
    pub edit: Edit,
    pub path: Path,
    pub place: Place,
}

impl Rule {
    pub fn read(node: &Node) -> Result<Self, Error> {
        let keys = [
            "name",
            "reason",
            "kind",
            "to",
            "subresource",
            "server",
            "when",
        ];
        let fields = node.fields("a rule", &[&keys[..], &VERBS].concat())?;
        let name = fields.name()?;
        let kind: Kind = fields.require("kind")?.parse()?;
        let subresources = fields
            .optional("subresource", Node::one_or_more)?
            .unwrap_or_default();
        let (actions, back) = match fields.one_of(&VERBS)? {
            ("keep", paths) => (actions("keep", &Edit::Keep, paths)?, Vec::new()),
            ("ignore", paths) => (actions("ignore", &Edit::Ignore, paths)?, Vec::new()),
            ("once", paths) => (actions("once", &Edit::Once, paths)?, Vec::new()),
            ("remove", paths) => (actions("remove", &Edit::Remove, paths)?, Vec::new()),
            ("set", pairs) => (
                pairs
                    .one_or_more()?
                    .iter()
                    .map(set)
                    .collect::<Result<_, _>>()?,
                Vec::new(),
            ),
            (_, body) => rewrite(body)?,
        };
        let guards = actions.iter().any(|action| action.edit.guards());
        Ok(Self {
            name,
            reason: fields
                .optional("reason", Node::text)?
                .map(|text| text.trim().into()),
            kind,
            to: fields.require("to")?.parse()?,
            subresources: subresources
                .iter()
                .map(|node| subresource(kind, node))
                .collect::<Result<_, _>>()?,
            server: fields.optional("server", Node::parse)?,
            when: Condition::read_all(&fields, guards)?,
            guards,
            actions,
            back,
        })
    }

    /// The actions that bear on a write, whatever `when` says.
    pub fn actions_for(&self, target: &Target, creating: bool) -> impl Iterator<Item = &Action> {
        let aimed = self.kind == target.kind
            && self.to == target.side
            && (self.server)
                .is_none_or(|range| target.server.is_some_and(|version| range.contains(version)));
        let whole = aimed
            && (self.subresources.is_empty() || self.subresources.contains(&target.subresource));
        // A Node is created with its status, which a rule for `status` must not let through.
        let status = aimed
            && creating
            && target.subresource == NO_SUBRESOURCE
            && self.subresources.contains(&"status");
        let actions = if whole || status {
            &self.actions[..]
        } else {
            &[]
        };
        actions
            .iter()
            .filter(move |action| whole || action.path.is_under("status"))
    }
}

pub(crate) fn subresource(kind: Kind, node: &Node) -> Result<&'static str, Error> {
    kind.subresource(node.text()?)
        .map_err(|why| node.place.error(why))
}

fn action(verb: &'static str, edit: Edit, path: &Node) -> Result<Action, Error> {
    Ok(Action {
        verb,
        edit,
        path: identity::writable(path.path()?).map_err(|why| path.place.error(why))?,
        place: path.place.clone(),
    })
}

fn actions(verb: &'static str, edit: &Edit, paths: &Node) -> Result<Vec<Action>, Error> {
    paths
        .one_or_more()?
        .iter()
        .map(|path| action(verb, edit.clone(), path))
        .collect()
}

fn set(node: &Node) -> Result<Action, Error> {
    let fields = node.fields("`set`", &["path", "value"])?;
    let (path_node, value_node) = (fields.require("path")?, fields.require("value")?);
    let path = path_node.path()?;
    let value = value_node.value_at(&path);
    if value == Value::Null {
        return Err(value_node
            .place
            .error("no value; to make a field absent, use `remove`"));
    }
    // Otherwise the item would be appended again on every write.
    if let Some(selector @ Segment::Where { key, value: wanted }) = path.0.last()
        && !selector.names_item(0, &value)
    {
        return Err(value_node.place.error(format!(
            "the value is a whole list item, so it needs `{key}: {wanted}` as the path has"
        )));
    }
    action("set", Edit::Set(value), path_node)
}

fn rewrite(node: &Node) -> Result<(Vec<Action>, Vec<Action>), Error> {
    let fields = node.fields("`rewrite`", &["path", "prefix", "regex", "back"])?;
    let rewrite = Rewrite::read(&fields)?;
    let back = fields.optional("back", |paths| match rewrite.reverse() {
        Some(reverse) => actions("back", &Edit::Rewrite(reverse), paths),
        None => Err(paths.place.error(
            "`back` needs a `prefix` whose `to` is not empty: nothing else can be reversed",
        )),
    })?;
    let forward = actions("rewrite", &Edit::Rewrite(rewrite), fields.require("path")?)?;
    Ok((forward, back.unwrap_or_default()))
}
