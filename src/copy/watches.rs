//! The watches that one policy needs, and the [`World`] that they show.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::config::KubeConfigOptions;
use tokio::sync::Notify;

use super::{
    Copier,
    cluster::{Cache, Cluster},
    engine::{
        plan::{Problem, World},
        status::Reach,
        store::{ALL, Scope, View},
    },
    kubeconfig,
    model::{
        item::NamespacedName,
        policy::{Namespaces, OwnerRef, Phase, Policy},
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
pub struct Caches(BTreeMap<Name, Arc<Cache>>);

#[derive(Default)]
pub struct Links {
    pub sources: Caches,
    pub copies: Caches,
    namespaces: Caches,
    own_namespaces: Caches,
    anchors: Caches,
    /// By the name of their Secret.
    remotes: BTreeMap<Name, Remote>,
}

struct Remote {
    secret: Arc<Cache>,
    /// With the digest of the kubeconfig that it was made from.
    site: Option<(Digest, Arc<Cluster>)>,
}

/// Why there is no world to plan in.
pub enum Unlinked {
    Loading,
    Failed(Problem),
}

impl Caches {
    pub fn of(&self, namespace: &str) -> Option<&Arc<Cache>> {
        self.0.get(ALL).or_else(|| self.0.get(namespace))
    }
}

impl Links {
    /// Starts the watches that the policy needs, and lets go of the others.
    pub async fn follow(
        &mut self,
        copier: &Copier,
        policy: &Policy,
        reach: &Reach,
        wake: &Arc<Notify>,
    ) -> Result<(), Unlinked> {
        let ending = policy.phase == Phase::Ending;
        let unless_ending = |scope: Scope| if ending { Scope::default() } else { scope };
        // In this cluster one watch serves everyone. In another, Roles in the namespaces must be enough.
        let scope = |cluster: &Option<Name>, wanted, reached| {
            cluster.as_ref().map_or_else(Scope::all, |_| unless_ending(wanted).union(reached))
        };
        let from_scope = scope(&policy.from.cluster, policy.from.namespaces.clone(), &reach.from);
        let to_scope = scope(&policy.to.cluster, policy.destinations(), &reach.to);
        let from = self.site(copier, policy.from.cluster.as_ref().filter(|_| !from_scope.is_empty()), wake).await?;
        let to = self.site(copier, policy.to.cluster.as_ref().filter(|_| !to_scope.is_empty()), wake).await?;

        // There can be thousands of propagations, so each hears only of its two namespaces.
        let interest =
            if policy.is_pull() { policy.from.namespaces.union(&policy.destinations()) } else { Scope::all() };
        let caches = |site: &Arc<Cluster>, scope: &Scope, query: Query| {
            let cache = |part: &Name| {
                let namespace = Some(part.clone()).filter(|part| **part != *ALL);
                (part.clone(), site.cache(&Query { namespace, ..query.clone() }, &interest, wake))
            };
            Caches(scope.iter().map(cache).collect())
        };
        let all_if =
            |needed: bool| if needed && !policy.is_pull() { unless_ending(Scope::all()) } else { Scope::default() };
        let selects = matches!(policy.to.namespaces, Namespaces::Selected(_));

        self.sources = caches(&from, &from_scope, Query::sources(policy.kind, None));
        self.copies = caches(&to, &to_scope, Query::sources(policy.kind, None));
        self.namespaces = caches(&to, &all_if(selects || policy.to.cluster.is_none()), Query::namespaces());
        self.own_namespaces = caches(&copier.local, &all_if(true), Query::namespaces());
        self.anchors = match &policy.to.anchor {
            OwnerRef::Found { kind, name } if !ending => {
                let scope = scope(&policy.to.cluster, policy.destinations(), &Scope::default());
                caches(&to, &scope, Query::new(kind.clone(), None).named(name).metadata())
            }
            _ => Caches::default(),
        };
        Ok(())
    }

    /// The cluster whose kubeconfig is in `secret`, or else this one.
    async fn site(
        &mut self,
        copier: &Copier,
        secret: Option<&Name>,
        wake: &Arc<Notify>,
    ) -> Result<Arc<Cluster>, Unlinked> {
        let Some(name) = secret else { return Ok(copier.local.clone()) };
        let home = &copier.context.namespace;
        let remote = self.remotes.entry(name.clone()).or_insert_with(|| {
            let query = Query::sources(SourceKind::Secret, Some(home.as_str().into())).named(name);
            Remote { secret: copier.local.cache(&query, &Scope::all(), wake), site: None }
        });
        let invalid =
            |why: &str| Unlinked::Failed(Problem::new("InvalidKubeconfig", format!("the Secret {home}/{name}: {why}")));

        let digest = {
            let shelf = remote.secret.shelf().read();
            if !shelf.is_current() {
                return Err(shelf.failure.as_deref().map_or(Unlinked::Loading, invalid));
            }
            let secret = shelf.get(&NamespacedName::new(home, name)).ok_or_else(|| invalid("it does not exist"))?;
            let datum = secret.data.iter().find(|datum| &*datum.key == "kubeconfig");
            datum.ok_or_else(|| invalid("it has no key `kubeconfig`"))?.value
        };
        if let Some((_, site)) = remote.site.as_ref().filter(|(made_from, _)| *made_from == digest) {
            return Ok(site.clone());
        }
        let (digest, site) = connect(copier, name).await.map_err(|why| invalid(&why))?;
        remote.site = Some((digest, site.clone()));
        Ok(site)
    }

    fn all(&self) -> [&Caches; 5] {
        [&self.sources, &self.copies, &self.namespaces, &self.own_namespaces, &self.anchors]
    }

    pub fn with_world<T>(&self, home: &str, look: impl FnOnce(&World<'_>) -> T) -> T {
        // One watch can be both the sources and the copies, so its lock is taken twice.
        let guards =
            self.all().map(|caches| caches.0.iter().map(|(part, it)| (part, it.shelf().read())).collect::<Vec<_>>());
        let [sources, copies, namespaces, own_namespaces, anchors] = guards
            .each_ref()
            .map(|guards| View(guards.iter().map(|(part, shelf)| (Name::clone(part), &**shelf)).collect()));
        look(&World { sources, copies, namespaces, own_namespaces, anchors, home })
    }

    /// Why some part of the world is unknown.
    pub fn gap(&self, policy: &Policy) -> Option<Unlinked> {
        let (from, to) = (&policy.from.cluster, &policy.to.cluster);
        let mut gap = None;
        for (caches, cluster) in self.all().into_iter().zip([from, to, to, &None, to]) {
            for cache in caches.0.values() {
                let shelf = cache.shelf().read();
                if let Some(cause) = &shelf.failure {
                    let namespace = cache.query.namespace.as_ref().map(|it| format!(" in {it}")).unwrap_or_default();
                    let cluster = cluster.as_ref().map(|it| format!(" of the cluster {it}")).unwrap_or_default();
                    let message = format!("cannot read {}{namespace}{cluster}: {cause}", cache.query.kind.resource());
                    return Some(Unlinked::Failed(Problem::new("Unreadable", message)));
                }
                gap = gap.or((!shelf.is_current()).then_some(Unlinked::Loading));
            }
        }
        gap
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
    let cluster = context.client.another(config).map_err(|error| match error {
        crate::k8s::connect::Error::Malformed(why) => why,
        _ => "its token, certificate or key is malformed",
    })?;
    let digest = Digest::of([encoded]);
    Ok((digest, copier.remotes.get(&digest, || Cluster::new(context, Some(cluster)))))
}
