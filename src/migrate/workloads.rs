//! The report of `bumper check --migration`: each workload that would behave differently under bumper's config than
//! under Reloader or Wave.
//!
//! This file reads the cluster, and [`model`] compares. Whatever cannot be read is named in the report.

mod model;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use self::model::{
    Comparison, NamespaceView,
    difference::{Difference, Patch},
    reloader_flags::{self, ReloaderFlags},
    sources::Sources,
    workload::WorkloadKind,
};
use crate::{
    admin::{
        commands::{Commands, Operand},
        inspect::abbreviate,
        session::Session,
        tree::{Node, State, cannot},
    },
    base::object::{Kind, Object, SourceKind},
    bump::model::watch_plan::WatchPlan,
    k8s::{
        Query,
        discovery::{self, Availability},
    },
};

/// Scripts read these fields from `-o json`, so they must not change.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Says where Reloader's flags were read, or what was assumed in their place.
    reloader_flags: String,
    /// How many workloads were compared, including those that do not differ.
    compared: usize,
    workloads: Vec<DifferingWorkload>,
    /// Holds a message for each thing that could not be read. The report is complete only if there is none.
    pub unknown: BTreeSet<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DifferingWorkload {
    api_version: String,
    kind: String,
    namespace: String,
    name: String,
    differences: Vec<Difference>,
}

impl Report {
    /// Compares the workloads of all namespaces, including those that the config leaves out.
    pub async fn make(session: &Session) -> Self {
        let mut report = Self::default();
        let reloader = report.read_reloader_flags(session).await;
        let sources = report.read_sources(session).await;
        let needs_labels = session.config.namespace_selector.is_some() || !reloader.namespace_selector.is_empty();
        let namespaces = if needs_labels { report.read_namespaces(session).await } else { BTreeMap::new() };
        let watch_plan = WatchPlan::new(session.config.clone());
        let comparison = Comparison { watch_plan: &watch_plan, reloader: &reloader, sources: &sources };

        for workload_kind in WorkloadKind::ALL {
            let Some(kind) = report.discover(session, &workload_kind.kind()).await else { continue };
            let query = Query::new(kind.clone(), None);
            let compare = |object: Object| {
                let labels = namespaces.get(object.namespace()).map(Object::labels);
                let namespace = NamespaceView { name: object.namespace(), labels };
                let mut differences = comparison.compare(workload_kind, &object, namespace);
                for difference in &mut differences {
                    difference.fix = command(&session.commands, object.namespace(), &difference.patches);
                }
                report.add(&kind, &object, differences);
            };
            if let Err(error) = session.client.list(&query, compare).await {
                report.unknown.insert(cannot(&format!("list {query}"), &error));
            }
        }
        report.workloads.sort_by_cached_key(|it| (it.namespace.clone(), it.kind.clone(), it.name.clone()));
        report
    }

    fn add(&mut self, kind: &Kind, object: &Object, differences: Vec<Difference>) {
        self.compared += 1;
        if !differences.is_empty() {
            self.workloads.push(DifferingWorkload {
                api_version: kind.api_version.clone(),
                kind: kind.name.clone(),
                namespace: object.namespace().into(),
                name: object.name().into(),
                differences,
            });
        }
    }

    /// Returns `None` if the kind is not installed, or cannot be listed.
    async fn discover(&mut self, session: &Session, kind: &Kind) -> Option<Kind> {
        let why = match discovery::availability(&session.client, kind).await {
            Ok(Availability::Served(served)) => return Some(served.kind),
            Ok(Availability::NotInstalled) => return None,
            Ok(Availability::OtherVersions(versions)) => versions.to_string(),
            Err(error) => cannot(&format!("discover {}", kind.api_version), &error),
        };
        self.unknown.insert(why);
        None
    }

    /// Reads the flags that a running Reloader publishes. Anyone can make such a ConfigMap, so where there are several,
    /// none of them is believed.
    async fn read_reloader_flags(&mut self, session: &Session) -> ReloaderFlags {
        let query = Query::sources(SourceKind::ConfigMap, None).named(reloader_flags::CONFIGMAP_NAME);
        let qualified_name = |object: &Object| format!("{}/{}", object.namespace(), object.name());
        match session.client.collect(&query).await.as_deref() {
            Ok([]) => {}
            Ok([only]) => {
                if let Some(flags) = ReloaderFlags::read(only) {
                    self.reloader_flags = format!("read from the ConfigMap {}", qualified_name(only));
                    return flags;
                }
                self.unknown.insert(format!("Reloader's flags in {} cannot be read", qualified_name(only)));
            }
            Ok(several) => {
                let names = abbreviate(several.iter().map(qualified_name));
                self.unknown.insert(format!("several Reloaders have published their flags ({names})"));
            }
            Err(error) => _ = self.unknown.insert(cannot(&format!("list {query}"), error)),
        }
        let flags = ReloaderFlags::assumed(&session.config);
        let auto = if flags.auto_reload_all { "--auto-reload-all, " } else { "" };
        self.reloader_flags =
            format!("assumed to be the defaults, with {auto}--is-Argo-Rollouts and --enable-csi-integration");
        flags
    }

    /// Lists only the metadata of the sources, as their content does not matter here.
    async fn read_sources(&mut self, session: &Session) -> Sources {
        let mut sources = Sources::default();
        for kind in SourceKind::ALL {
            let query = Query::sources(kind, None).metadata();
            match session.client.list(&query, |object| sources.insert(kind, &object)).await {
                Ok(_) => sources.set_complete(kind),
                Err(error) => _ = self.unknown.insert(cannot(&format!("list {query}"), &error)),
            }
        }
        sources
    }

    async fn read_namespaces(&mut self, session: &Session) -> BTreeMap<String, Object> {
        let namespaces = session.client.collect(&Query::namespaces()).await.unwrap_or_else(|error| {
            self.unknown.insert(cannot("read the labels of namespaces", &error));
            Vec::new()
        });
        namespaces.into_iter().map(|namespace| (namespace.name().into(), namespace)).collect()
    }

    /// Returns the report as a tree, for a person to read.
    pub fn tree(&self) -> Node {
        let state = match (self.unknown.is_empty(), self.workloads.is_empty()) {
            (false, _) => State::Unknown,
            (true, false) => State::Warning,
            (true, true) => State::Ok,
        };
        Node::new("migration")
            .is(state)
            .detail(format!("{} of {} workloads would behave differently", self.workloads.len(), self.compared))
            .with([Node::new("Reloader's flags").detail(&self.reloader_flags)])
            .with(self.unknown.iter().map(|why| Node::new("not compared").unknown(why)))
            .with(self.workloads.iter().map(DifferingWorkload::tree))
    }
}

/// Returns one command that applies the patches in order, and stops at the first that fails.
fn command(commands: &Commands, namespace: &str, patches: &[Patch]) -> Option<String> {
    let steps = patches
        .iter()
        .map(|Patch { kind, name, body }| commands.kubectl("patch", Operand { kind, namespace, name }, &["-p", body]));
    steps.reduce(|earlier, step| format!("{earlier} && {step}"))
}

impl DifferingWorkload {
    fn tree(&self) -> Node {
        let children = self.differences.iter().map(|difference| {
            let reason = difference.reason;
            let subject = match &*difference.sources {
                [] => format!("{reason:?}"),
                sources => format!("{reason:?} ({})", abbreviate(sources)),
            };
            Node {
                remedy: difference.remedy.clone(),
                fix: difference.fix.clone(),
                ..Node::new(subject).detail(&difference.detail)
            }
        });
        Node::new(format!("{}/{}/{}", self.kind, self.namespace, self.name)).with(children)
    }
}
