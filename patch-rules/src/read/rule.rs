//! Reads one entry under `rules`.

use serde_json::Value;

use crate::{
    model::{
        condition::Condition,
        error::Error,
        path::Segment,
        rule::{Action, Edit, Rewrite, Rule},
        rules::Spent,
        target::Kind,
    },
    read::{identity, yaml::Node},
};

const VERBS: [&str; 6] = ["keep", "ignore", "once", "remove", "set", "rewrite"];

impl Rule {
    pub fn read(node: &Node, spent: &mut Spent) -> Result<Self, Error> {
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
            ("keep", paths) => (actions("keep", &Edit::Keep, paths, spent)?, Vec::new()),
            ("ignore", paths) => (actions("ignore", &Edit::Ignore, paths, spent)?, Vec::new()),
            ("once", paths) => (actions("once", &Edit::Once, paths, spent)?, Vec::new()),
            ("remove", paths) => (actions("remove", &Edit::Remove, paths, spent)?, Vec::new()),
            ("set", pairs) => (
                pairs
                    .one_or_more()?
                    .iter()
                    .map(|pair| set(pair, spent))
                    .collect::<Result<_, _>>()?,
                Vec::new(),
            ),
            (_, body) => rewrite(body, spent)?,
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
            when: Condition::read_all(&fields, guards, spent)?,
            guards,
            actions,
            back,
        })
    }
}

pub(crate) fn subresource(kind: Kind, node: &Node) -> Result<&'static str, Error> {
    kind.subresource(node.text()?)
        .map_err(|why| node.place.error(why))
}

fn action(verb: &'static str, edit: Edit, path: &Node, spent: &mut Spent) -> Result<Action, Error> {
    Ok(Action {
        verb,
        edit,
        path: identity::writable(path.path(spent)?).map_err(|why| path.place.error(why))?,
        place: path.place.clone(),
    })
}

fn actions(
    verb: &'static str,
    edit: &Edit,
    paths: &Node,
    spent: &mut Spent,
) -> Result<Vec<Action>, Error> {
    paths
        .one_or_more()?
        .iter()
        .map(|path| action(verb, edit.clone(), path, spent))
        .collect()
}

fn set(node: &Node, spent: &mut Spent) -> Result<Action, Error> {
    let fields = node.fields("`set`", &["path", "value"])?;
    let (path_node, value_node) = (fields.require("path")?, fields.require("value")?);
    let path = path_node.path(spent)?;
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
    action("set", Edit::Set(value), path_node, spent)
}

fn rewrite(node: &Node, spent: &mut Spent) -> Result<(Vec<Action>, Vec<Action>), Error> {
    let fields = node.fields("`rewrite`", &["path", "prefix", "regex", "back"])?;
    let rewrite = Rewrite::read(&fields, spent)?;
    let back = fields.optional("back", |paths| match rewrite.reverse() {
        Some(reverse) => actions("back", &Edit::Rewrite(reverse.into()), paths, spent),
        None => Err(paths.place.error(
            "`back` needs a `prefix` whose `to` is not empty: nothing else can be reversed",
        )),
    })?;
    let forward = actions(
        "rewrite",
        &Edit::Rewrite(rewrite.into()),
        fields.require("path")?,
        spent,
    )?;
    Ok((forward, back.unwrap_or_default()))
}
