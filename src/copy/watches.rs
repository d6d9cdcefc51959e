//! Starts the watches that one policy needs, and presents their stores to the planner as [`Observed`].

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    Copier,
    cluster::{Cluster, SharedWatch, Subscription},
    engine::{interest::Interest, observed::Observed, plan::Problem, store::View},
    kubeconfig,
    listener::{Listener, Wake},
    model::{
        cached::{CachedObject, NamespacedName},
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
    copy::model::reasons,
    k8s::Query,
};

/// The watches of one kind, by the namespace that each covers.
#[derive(Default)]
pub struct WatchSet(BTreeMap<Name, Subscription>);

/// The watches of one owner. Each set becomes the field of [`Observed`] that has the same name.
#[derive(Default)]
pub struct Watches {
    pub sources: WatchSet,
    pub copies: WatchSet,
    namespaces: WatchSet,
    local_namespaces: WatchSet,
    owner_objects: WatchSet,
    /// The other clusters that the policy names, by the name of their kubeconfig Secret.
    remotes: BTreeMap<Name, Remote>,
}

struct Remote {
    secret: Subscription,
    /// The cluster, with the digest of the kubeconfig that its client was built from.
    cluster: Option<(Digest, Arc<Cluster>)>,
}

/// Why some of the state that a plan needs is unknown.
pub enum Unavailable {
    Loading,
    Failed(Problem),
}

/// What a policy uses a watch for. It decides which of the watch's objects concern the policy.
#[derive(Clone, Copy)]
enum Role {
    Sources,
    Copies,
    Other,
}

fn everything() -> BTreeSet<Interest> {
    [Interest::Namespace(ALL.into())].into()
}

impl WatchSet {
    pub fn of(&self, namespace: &str) -> Option<&Arc<SharedWatch>> {
        self.0.get(ALL).or_else(|| self.0.get(namespace)).map(|subscription| &subscription.watch)
    }
}

impl Watches {
    /// Starts the watches that the policy needs, and drops those that it no longer needs.
    pub async fn follow(
        &mut self,
        copier: &Copier,
        policy: &Arc<Policy>,
        cleanup_scope: &CleanupScope,
        wake: &Arc<Wake>,
    ) -> Result<(), Unavailable> {
        let terminating = policy.phase == Phase::Terminating;
        let unless_terminating = |scope: Scope| if terminating { Scope::default() } else { scope };
        // In the local cluster, all owners share one cluster-wide watch. In another cluster each namespace is watched
        // on its own, so that Roles in those namespaces are enough.
        let scope = |cluster: &Option<Name>, wanted, to_clean_up| {
            cluster.as_ref().map_or_else(Scope::all, |_| unless_terminating(wanted).union(to_clean_up))
        };
        let from_scope = scope(&policy.from.cluster, policy.from.namespaces.clone(), &cleanup_scope.from);
        let to_scope = scope(&policy.to.cluster, policy.destinations(), &cleanup_scope.to);
        let from = self.cluster(copier, policy.from.cluster.as_ref().filter(|_| !from_scope.is_empty()), wake).await?;
        let to = self.cluster(copier, policy.to.cluster.as_ref().filter(|_| !to_scope.is_empty()), wake).await?;

        let subscribe = |cluster: &Arc<Cluster>, scope: &Scope, query: Query, role: Role| {
            let watch = |covered: &Name| {
                let namespace = Some(covered.clone()).filter(|covered| **covered != *ALL);
                let (sources_of, interests) = match role {
                    Role::Sources => (Some(policy.clone()), Interest::in_sources(policy, covered)),
                    Role::Copies => (None, [Interest::Claimed(policy.owner.uid.clone())].into()),
                    Role::Other => (None, everything()),
                };
                let listener = Listener { wake: wake.clone(), sources_of };
                (covered.clone(), cluster.subscribe(&Query { namespace, ..query.clone() }, listener, interests))
            };
            WatchSet(scope.iter().map(watch).collect())
        };
        let watches = |cluster, scope: &Scope, query| subscribe(cluster, scope, query, Role::Other);
        let namespace_scope = |needed: bool| {
            if needed && !policy.is_propagation() { unless_terminating(Scope::all()) } else { Scope::default() }
        };
        let needs_list = matches!(policy.to.namespaces, Namespaces::Selected(_) | Namespaces::Matched(_));

        // A selector also tells a Mirror that is being deleted which namespaces are its destinations.
        let destination_scope = if needs_list && !to_scope.is_empty() {
            Scope::all()
        } else {
            namespace_scope(policy.to.cluster.is_none())
        };

        self.sources = subscribe(&from, &from_scope, Query::sources(policy.kind, None), Role::Sources);
        self.copies = subscribe(&to, &to_scope, Query::sources(policy.kind, None), Role::Copies);
        self.namespaces = watches(&to, &destination_scope, Query::namespaces());
        self.local_namespaces = watches(&copier.local, &namespace_scope(true), Query::namespaces());
        self.owner_objects = match &policy.to.owner_ref {
            OwnerRef::Found { kind, name } if !terminating => {
                let scope = scope(&policy.to.cluster, policy.destinations(), &Scope::default());
                watches(&to, &scope, Query::new(kind.clone(), None).named(name).metadata())
            }
            _ => WatchSet::default(),
        };
        Ok(())
    }

    /// Asks to be woken also when one of the objects that are in the way of the policy's copies changes.
    pub fn follow_obstacles(&self, policy: &Policy, obstacles: &[NamespacedName]) {
        for (covered, subscription) in &self.copies.0 {
            let within = obstacles.iter().filter(|id| **covered == *ALL || id.namespace == *covered);
            let own = Interest::Claimed(policy.owner.uid.clone());
            subscription.set_interests(within.cloned().map(Interest::Object).chain([own]).collect());
        }
    }

    /// Returns the cluster whose kubeconfig is in `secret`, or the local cluster if there is no Secret. It connects
    /// again when the kubeconfig has changed.
    async fn cluster(
        &mut self,
        copier: &Copier,
        secret: Option<&Name>,
        wake: &Arc<Wake>,
    ) -> Result<Arc<Cluster>, Unavailable> {
        let Some(name) = secret else { return Ok(copier.local.clone()) };
        let controller_namespace = &copier.context.namespace;
        let remote = self.remotes.entry(name.clone()).or_insert_with(|| {
            let query = Query::sources(SourceKind::Secret, Some(controller_namespace.as_str().into())).named(name);
            let listener = Listener { wake: wake.clone(), sources_of: None };
            Remote { secret: copier.local.subscribe(&query, listener, everything()), cluster: None }
        });
        let invalid = |why: &str| {
            Unavailable::Failed(Problem::new(
                reasons::INVALID_KUBECONFIG,
                format!("the Secret {controller_namespace}/{name}: {why}"),
            ))
        };

        let digest = {
            let store = remote.secret.watch.store().read();
            if !store.is_current() {
                return Err(store.failure.as_deref().map_or(Unavailable::Loading, invalid));
            }
            let secret = store
                .get(&NamespacedName::new(controller_namespace, name))
                .ok_or_else(|| invalid("it does not exist"))?;
            kubeconfig::entry(secret).map_err(invalid)?.value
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

    /// Calls `look` with the observed state. The stores are locked meanwhile, so the state cannot change under it.
    pub fn with_observed<T>(&self, controller_namespace: &str, look: impl FnOnce(&Observed<'_>) -> T) -> T {
        // One watch can serve both the sources and the copies. Its read lock is then taken twice, which is why the lock
        // is recursive.
        let guards = self.all().map(|watches| {
            watches
                .0
                .iter()
                .map(|(covered, subscription)| (covered, subscription.watch.store().read()))
                .collect::<Vec<_>>()
        });
        let [sources, copies, namespaces, local_namespaces, owner_objects] = guards
            .each_ref()
            .map(|guards| View(guards.iter().map(|(covered, store)| (Name::clone(covered), &**store)).collect()));
        look(&Observed { sources, copies, namespaces, local_namespaces, owner_objects, controller_namespace })
    }

    /// Says why some of the observed state is unknown, or returns `None` if all of it is current.
    pub fn unavailable(&self, policy: &Policy) -> Option<Unavailable> {
        let (from, to) = (&policy.from.cluster, &policy.to.cluster);
        let mut unavailable = None;
        for (watches, cluster) in self.all().into_iter().zip([from, to, to, &None, to]) {
            for Subscription { watch, .. } in watches.0.values() {
                let store = watch.store().read();
                if let Some(cause) = &store.failure {
                    let namespace =
                        watch.query.namespace.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
                    let cluster = cluster.as_ref().map(|name| format!(" of the cluster {name}")).unwrap_or_default();
                    let message = format!("cannot read {}{namespace}{cluster}: {cause}", watch.query.kind.resource());
                    return Some(Unavailable::Failed(Problem::new(reasons::UNREADABLE, message)));
                }
                if !store.is_current() {
                    unavailable = Some(Unavailable::Loading);
                }
            }
        }
        unavailable
    }
}

/// Reads the kubeconfig in a Secret, and returns its digest and the cluster that it describes.
async fn connect(copier: &Copier, name: &Name) -> Result<(Digest, Arc<Cluster>), String> {
    let context = &copier.context;
    let secret = context
        .client
        .get(&SourceKind::Secret.kind(), &context.namespace, name)
        .await
        .map_err(|error| error.to_string())?;
    let key = kubeconfig::entry(&CachedObject::new(&secret))?.key.clone();
    let encoded = secret.0["data"][&*key].as_str().unwrap_or_default();
    let client = kubeconfig::client(&context.client, encoded)?;
    let digest = Digest::of([encoded]);
    Ok((digest, copier.remotes.get(&digest, || Cluster::new(context, Some(client)))))
}
