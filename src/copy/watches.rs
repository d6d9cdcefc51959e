//! The watches that one policy needs, and the [`Observed`] that they show.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::config::KubeConfigOptions;
use tokio::sync::Notify;

use super::{
    Copier,
    cluster::{Cluster, SharedWatch},
    engine::{
        plan::{Observed, Problem},
        store::View,
    },
    kubeconfig,
    model::{
        cached::NamespacedName,
        crds::status::CleanupScope,
        policy::{Namespaces, OwnerRef, Phase, Policy},
        scope::{ALL, Scope},
    },
};
use crate::{
    base::{
        digest::Digest,
        object::{Name, SourceKind},
    },
    k8s::Query,
};

/// Watches by the namespace that each covers.
#[derive(Default)]
pub struct WatchSet(BTreeMap<Name, Arc<SharedWatch>>);

#[derive(Default)]
pub struct Watches {
    pub sources: WatchSet,
    pub copies: WatchSet,
    namespaces: WatchSet,
    local_namespaces: WatchSet,
    owner_objects: WatchSet,
    /// By the name of their Secret.
    remotes: BTreeMap<Name, Remote>,
}

struct Remote {
    secret: Arc<SharedWatch>,
    /// With the digest of the kubeconfig that it was made from.
    cluster: Option<(Digest, Arc<Cluster>)>,
}

/// Why there is no world to plan in.
pub enum Unavailable {
    Loading,
    Failed(Problem),
}

impl WatchSet {
    pub fn of(&self, namespace: &str) -> Option<&Arc<SharedWatch>> {
        self.0.get(ALL).or_else(|| self.0.get(namespace))
    }
}

impl Watches {
    /// Starts the watches that the policy needs, and lets go of the others.
    pub async fn follow(
        &mut self,
        copier: &Copier,
        policy: &Policy,
        cleanup_scope: &CleanupScope,
        wake: &Arc<Notify>,
    ) -> Result<(), Unavailable> {
        let terminating = policy.phase == Phase::Terminating;
        let unless_terminating = |scope: Scope| if terminating { Scope::default() } else { scope };
        // In this cluster one watch serves everyone. In another, Roles in the namespaces must be enough.
        let scope = |cluster: &Option<Name>, wanted, to_clean_up| {
            cluster.as_ref().map_or_else(Scope::all, |_| unless_terminating(wanted).union(to_clean_up))
        };
        let from_scope = scope(&policy.from.cluster, policy.from.namespaces.clone(), &cleanup_scope.from);
        let to_scope = scope(&policy.to.cluster, policy.destinations(), &cleanup_scope.to);
        let from = self.cluster(copier, policy.from.cluster.as_ref().filter(|_| !from_scope.is_empty()), wake).await?;
        let to = self.cluster(copier, policy.to.cluster.as_ref().filter(|_| !to_scope.is_empty()), wake).await?;

        // There can be thousands of propagations, so each hears only of its two namespaces.
        let interest =
            if policy.is_propagation() { policy.from.namespaces.union(&policy.destinations()) } else { Scope::all() };
        let watches = |cluster: &Arc<Cluster>, scope: &Scope, query: Query| {
            let watch = |part: &Name| {
                let namespace = Some(part.clone()).filter(|part| **part != *ALL);
                (part.clone(), cluster.watch(&Query { namespace, ..query.clone() }, &interest, wake))
            };
            WatchSet(scope.iter().map(watch).collect())
        };
        let all_if = |needed: bool| {
            if needed && !policy.is_propagation() { unless_terminating(Scope::all()) } else { Scope::default() }
        };
        let selects = matches!(policy.to.namespaces, Namespaces::Selected(_));

        self.sources = watches(&from, &from_scope, Query::sources(policy.kind, None));
        self.copies = watches(&to, &to_scope, Query::sources(policy.kind, None));
        self.namespaces = watches(&to, &all_if(selects || policy.to.cluster.is_none()), Query::namespaces());
        self.local_namespaces = watches(&copier.local, &all_if(true), Query::namespaces());
        self.owner_objects = match &policy.to.owner_ref {
            OwnerRef::Found { kind, name } if !terminating => {
                let scope = scope(&policy.to.cluster, policy.destinations(), &Scope::default());
                watches(&to, &scope, Query::new(kind.clone(), None).named(name).metadata())
            }
            _ => WatchSet::default(),
        };
        Ok(())
    }

    /// The cluster whose kubeconfig is in `secret`, or else this one.
    async fn cluster(
        &mut self,
        copier: &Copier,
        secret: Option<&Name>,
        wake: &Arc<Notify>,
    ) -> Result<Arc<Cluster>, Unavailable> {
        let Some(name) = secret else { return Ok(copier.local.clone()) };
        let controller_namespace = &copier.context.namespace;
        let remote = self.remotes.entry(name.clone()).or_insert_with(|| {
            let query = Query::sources(SourceKind::Secret, Some(controller_namespace.as_str().into())).named(name);
            Remote { secret: copier.local.watch(&query, &Scope::all(), wake), cluster: None }
        });
        let invalid = |why: &str| {
            Unavailable::Failed(Problem::new(
                "InvalidKubeconfig",
                format!("the Secret {controller_namespace}/{name}: {why}"),
            ))
        };

        let digest = {
            let store = remote.secret.store().read();
            if !store.is_current() {
                return Err(store.failure.as_deref().map_or(Unavailable::Loading, invalid));
            }
            let secret = store
                .get(&NamespacedName::new(controller_namespace, name))
                .ok_or_else(|| invalid("it does not exist"))?;
            let entry = secret.data.iter().find(|entry| &*entry.key == "kubeconfig");
            entry.ok_or_else(|| invalid("it has no key `kubeconfig`"))?.value
        };
        if let Some((_, cluster)) = remote.cluster.as_ref().filter(|(made_from, _)| *made_from == digest) {
            return Ok(cluster.clone());
        }
        let (digest, cluster) = connect(copier, name).await.map_err(|why| invalid(&why))?;
        remote.cluster = Some((digest, cluster.clone()));
        Ok(cluster)
    }

    fn all(&self) -> [&WatchSet; 5] {
        [&self.sources, &self.copies, &self.namespaces, &self.local_namespaces, &self.owner_objects]
    }

    pub fn with_observed<T>(&self, controller_namespace: &str, look: impl FnOnce(&Observed<'_>) -> T) -> T {
        // One watch can be both the sources and the copies, so its lock is taken twice.
        let guards =
            self.all().map(|watches| watches.0.iter().map(|(part, it)| (part, it.store().read())).collect::<Vec<_>>());
        let [sources, copies, namespaces, local_namespaces, owner_objects] = guards
            .each_ref()
            .map(|guards| View(guards.iter().map(|(part, store)| (Name::clone(part), &**store)).collect()));
        look(&Observed { sources, copies, namespaces, local_namespaces, owner_objects, controller_namespace })
    }

    /// Why some part of the world is unknown.
    pub fn unavailable(&self, policy: &Policy) -> Option<Unavailable> {
        let (from, to) = (&policy.from.cluster, &policy.to.cluster);
        let mut unavailable = None;
        for (watches, cluster) in self.all().into_iter().zip([from, to, to, &None, to]) {
            for watch in watches.0.values() {
                let store = watch.store().read();
                if let Some(cause) = &store.failure {
                    let namespace = watch.query.namespace.as_ref().map(|it| format!(" in {it}")).unwrap_or_default();
                    let cluster = cluster.as_ref().map(|it| format!(" of the cluster {it}")).unwrap_or_default();
                    let message = format!("cannot read {}{namespace}{cluster}: {cause}", watch.query.kind.resource());
                    return Some(Unavailable::Failed(Problem::new("Unreadable", message)));
                }
                unavailable = unavailable.or((!store.is_current()).then_some(Unavailable::Loading));
            }
        }
        unavailable
    }
}

async fn connect(copier: &Copier, name: &Name) -> Result<(Digest, Arc<Cluster>), String> {
    let context = &copier.context;
    let secret = context
        .client
        .get(&SourceKind::Secret.kind(), &context.namespace, name)
        .await
        .map_err(|error| error.to_string())?;
    let encoded = secret.0["data"]["kubeconfig"].as_str().unwrap_or_default();
    let kubeconfig = kubeconfig::parse(&STANDARD.decode(encoded).unwrap_or_default())?;
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    // These errors can quote the credentials.
    let config = config.map_err(|_| "its current context, its server or its CA is missing or malformed")?;
    let client = context.client.another(config).map_err(|error| match error {
        crate::k8s::connect::Error::Malformed(why) => why,
        _ => "its token, certificate or key is malformed",
    })?;
    let digest = Digest::of([encoded]);
    Ok((digest, copier.remotes.get(&digest, || Cluster::new(context, Some(client)))))
}
