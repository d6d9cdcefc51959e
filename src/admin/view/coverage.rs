//! Finds out which namespaces the config covers.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    admin::{session::Session, tree::cannot},
    base::object::{Kind, Name, Object},
    k8s::Query,
};

#[derive(Default)]
pub struct Coverage {
    /// For each namespace that was asked about: whether the config covers it, or why that is unknown.
    answers: BTreeMap<Name, Result<bool, String>>,
    /// The Namespaces that were read for those answers.
    namespaces: Vec<Object>,
}

impl Coverage {
    pub async fn read(Session { client, config, .. }: &Session, mut names: BTreeSet<Name>) -> Self {
        names.remove("");
        let excluded = names.extract_if(.., |name| config.exclusion_of(name).is_some());
        let mut answers: BTreeMap<_, _> = excluded.map(|name| (name, Ok(false))).collect();
        // A tenant may often get their own namespace but not list namespaces, so a single one is read with a GET.
        let found = match (names.first().filter(|_| config.namespace_selector.is_some()), names.len()) {
            (None, _) => Ok(Vec::new()),
            (Some(only), 1) => client.get(&Kind::namespace(), "", only).await.map(|namespace| vec![namespace]),
            _ => client.collect(&Query::namespaces()).await,
        };
        let by_name: BTreeMap<_, _> = found.iter().flatten().map(|it| (it.name(), it)).collect();
        for name in names {
            let answer = match (&config.namespace_selector, &found) {
                (None, _) => Ok(config.namespaces.as_ref().is_none_or(|listed| listed.contains(&name))),
                (Some(selector), Ok(_)) => {
                    Ok(by_name.get(&*name).is_some_and(|it| selector.matches(|key| it.labels().get(key))))
                }
                (Some(_), Err(error)) => Err(cannot("read the labels of namespaces", error)),
            };
            answers.insert(name, answer);
        }
        Self { answers, namespaces: found.unwrap_or_default() }
    }

    /// Returns whether the config covers the namespace. The error says why that is unknown.
    pub fn covers(&self, namespace: &str) -> Result<bool, String> {
        self.answers.get(namespace).cloned().unwrap_or(Ok(true))
    }

    /// Returns a Namespace, if it was read.
    pub fn namespace(&self, name: &str) -> Option<&Object> {
        self.namespaces.iter().find(|namespace| namespace.name() == name)
    }

    /// Every reason why an answer is unknown.
    pub fn unknowns(&self) -> impl Iterator<Item = String> {
        self.answers.values().filter_map(|answer| answer.clone().err())
    }
}
