//! This module reads an entry under `rules`.

use serde_json::Value;

use crate::{
    model::{
        condition::Condition,
        error::Error,
        path::{Path, Segment},
        rule::{Action, Denial, Edit, Exception, Rewrite, Rule},
        rules::Usage,
        target::{Kind, STATUS},
        variable::{Read, Variable},
    },
    read::{
        copy,
        expression::{Forbidden, expression},
        identity,
        yaml::Node,
    },
};

const VERBS: [&str; 9] = [
    "keep", "ignore", "once", "remove", "pass", "set", "add", "rewrite", "deny",
];

impl Rule {
    pub fn read(node: &Node, usage: &mut Usage) -> Result<Self, Error> {
        let keys = [
            "name",
            "reason",
            "kind",
            "to",
            "subresource",
            "server",
            "podSecurity",
            "when",
            "unless",
            "warnOnly",
        ];
        let fields = node.fields("a rule", &[&keys[..], &VERBS].concat())?;
        let name = fields.name()?;
        let kind: Kind = fields.require("kind")?.parse()?;
        let subresources = fields
            .optional("subresource", Node::one_or_more)?
            .unwrap_or_default();
        let (verb, body) = fields.one_of(&VERBS)?;
        copy::check_verb(kind, verb, body)?;
        for key in ["unless", "warnOnly"] {
            if let Some(node) = fields.get(key).filter(|_| verb != "deny") {
                return Err(node.place.error(format!("`{key}` is only for `deny`")));
            }
        }
        let keeps_current = matches!(verb, "keep" | "ignore" | "once");
        let mut forbidden = Vec::new();
        if kind.is_copied() {
            forbidden.push((
                Variable::OldObject,
                "is not for a copy, which is always made from its source alone",
            ));
        }
        // A rule that changes the object must not look at the current one, or its own write could
        // switch it on and off.
        if !keeps_current && verb != "deny" {
            forbidden.push((
                Variable::OldObject,
                "is only for `keep`, `ignore`, `once` and `deny`",
            ));
        }
        if kind != Kind::Pod {
            forbidden.push((Variable::Namespace, "is only for pods"));
        }
        let (mut back, mut denial) = (Vec::new(), None);
        let actions = match verb {
            "keep" => actions("keep", &Edit::Keep, body, usage)?,
            "ignore" => actions("ignore", &Edit::Ignore, body, usage)?,
            "once" => actions("once", &Edit::Once, body, usage)?,
            "remove" => actions("remove", &Edit::Remove, body, usage)?,
            "pass" => {
                let paths = body.one_or_more()?.iter();
                paths
                    .map(|path| pass(path, usage))
                    .collect::<Result<_, _>>()?
            }
            "set" => {
                let pairs = body.one_or_more()?.iter();
                pairs
                    .map(|pair| set(pair, &forbidden, usage))
                    .collect::<Result<_, _>>()?
            }
            "add" => {
                let pairs = body.one_or_more()?.iter();
                pairs
                    .map(|pair| add(pair, usage))
                    .collect::<Result<_, _>>()?
            }
            "deny" => {
                let unless =
                    fields.optional("unless", |node| exception(node, &forbidden, usage))?;
                denial = Some(Denial {
                    message: denial_message(body, subresources)?,
                    place: body.place.clone(),
                    unless,
                    warns_only: fields.optional("warnOnly", Node::flag)?.unwrap_or(false),
                });
                Vec::new()
            }
            _ => {
                let forward;
                (forward, back) = rewrite(body, usage)?;
                forward
            }
        };
        let rule = Self {
            name,
            reason: fields
                .optional("reason", Node::text)?
                .map(|text| text.trim().into()),
            kind,
            to: copy::side(kind, &fields)?,
            subresources: subresources
                .iter()
                .map(|node| subresource(kind, node))
                .collect::<Result<_, _>>()?,
            server: fields.optional("server", Node::parse)?,
            pod_security: fields.optional("podSecurity", Node::parse)?,
            when: Condition::read_all(&fields, &forbidden, usage)?,
            denial,
            keeps_current,
            actions,
            back,
        };
        if kind.is_host_only() {
            copy::check_paths(&rule)?;
        }
        Ok(rule)
    }
}

pub(crate) fn subresource(kind: Kind, node: &Node) -> Result<&'static str, Error> {
    kind.subresource(node.text()?)
        .map_err(|why| node.place.error(why))
}

fn action(verb: &'static str, edit: Edit, path: &Node, usage: &mut Usage) -> Result<Action, Error> {
    Ok(Action {
        verb,
        edit,
        if_absent: false,
        path: identity::writable(path.path(usage)?).map_err(|why| path.place.error(why))?,
        place: path.place.clone(),
    })
}

fn actions(
    verb: &'static str,
    edit: &Edit,
    paths: &Node,
    usage: &mut Usage,
) -> Result<Vec<Action>, Error> {
    paths
        .one_or_more()?
        .iter()
        .map(|path| action(verb, edit.clone(), path, usage))
        .collect()
}

fn pass(node: &Node, usage: &mut Usage) -> Result<Action, Error> {
    let read = Read {
        variable: Variable::Source,
        path: node.parse()?,
    };
    action("pass", Edit::Pass(read), node, usage)
}

fn set(node: &Node, forbidden: Forbidden<'_>, usage: &mut Usage) -> Result<Action, Error> {
    let fields = node.fields("`set`", &["path", "value", "expression", "ifAbsent"])?;
    let if_absent = fields.optional("ifAbsent", Node::flag)?.unwrap_or(false);
    let path_node = fields.require("path")?;
    if let Some(text) = fields.get("expression") {
        fields.one_of(&["value", "expression"])?;
        let edit = Edit::Compute(expression(text, forbidden, usage)?);
        return Ok(Action {
            if_absent,
            ..action("set", edit, path_node, usage)?
        });
    }
    let missing = || node.place.error("`set` needs `value` or `expression`");
    let value_node = fields.get("value").ok_or_else(missing)?;
    let path = path_node.parse()?;
    let value = value_node.value_at(&path);
    if value == Value::Null {
        return Err(value_node
            .place
            .error("no value; to make a field absent, use `remove`"));
    }
    path.check_item(&value)
        .map_err(|why| value_node.place.error(why))?;
    Ok(Action {
        if_absent,
        ..action("set", Edit::Set(value.into()), path_node, usage)?
    })
}

fn add(node: &Node, usage: &mut Usage) -> Result<Action, Error> {
    let fields = node.fields("`add`", &["path", "value"])?;
    let (path_node, value_node) = (fields.require("path")?, fields.require("value")?);
    let mut path: Path = path_node.parse()?;
    if !matches!(path.0.last(), Some(Segment::Key(_))) {
        return Err(path_node.expected("the path of a list, such as spec.tolerations"));
    }
    path.0 = path.0.iter().cloned().chain([Segment::Each]).collect();
    let item = value_node.value_at(&path);
    if item.is_null() || item.is_array() {
        return Err(value_node.expected("one item of the list"));
    }
    action("add", Edit::Add(item.into()), path_node, usage)
}

fn exception(node: &Node, forbidden: Forbidden<'_>, usage: &mut Usage) -> Result<Exception, Error> {
    let fields = node.fields("`unless`", &["server", "podSecurity", "when"])?;
    if node.entries()?.is_empty() {
        return Err(node
            .place
            .error("an empty `unless` would let every write pass"));
    }
    Ok(Exception {
        server: fields.optional("server", Node::parse)?,
        pod_security: fields.optional("podSecurity", Node::parse)?,
        when: Condition::read_all(&fields, forbidden, usage)?,
    })
}

fn denial_message(node: &Node, subresources: &[Node]) -> Result<String, Error> {
    if let Some(status) = subresources
        .iter()
        .find(|name| name.text().ok() == Some(STATUS))
    {
        return Err(status.place.error("`deny` never stops a status"));
    }
    // The message is put on one line, since it goes into an event and a log line.
    let message = node
        .text()?
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    if message.is_empty() || message.len() > 512 || node.flag().is_ok() {
        return Err(node.expected("a message for the tenant, of up to 512 bytes"));
    }
    Ok(message)
}

fn rewrite(node: &Node, usage: &mut Usage) -> Result<(Vec<Action>, Vec<Action>), Error> {
    let fields = node.fields("`rewrite`", &["path", "prefix", "regex", "back"])?;
    let rewrite = Rewrite::read(&fields, usage)?;
    let back = fields.optional("back", |paths| match rewrite.reverse() {
        Some(reverse) => actions("back", &Edit::Rewrite(reverse.into()), paths, usage),
        None => Err(paths.place.error(
            "`back` needs a `prefix` whose `to` is not empty: nothing else can be reversed",
        )),
    })?;
    let forward = actions(
        "rewrite",
        &Edit::Rewrite(rewrite.into()),
        fields.require("path")?,
        usage,
    )?;
    Ok((forward, back.unwrap_or_default()))
}
