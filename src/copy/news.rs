//! Tells the bumping loop which sources are copies, and whether it has heard of all of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use tokio::{sync::mpsc::UnboundedSender, time::Instant};

use super::{
    engine::links::Links,
    model::{cached::NamespacedName, owner::OwnerKind, policy::Policy},
};
use crate::base::{
    copy_link::{CopyLink, CopyNews, SourceKey},
    object::Uid,
};

/// Once one propagation has made a plan, the others are awaited for this long. A tenant can slow its own down.
const PROPAGATIONS_GRACE: Duration = Duration::from_secs(15);

pub struct News {
    sender: UnboundedSender<CopyNews>,
    /// What was last sent for each owner that has links, by its uid. It outlasts the leadership.
    sent: BTreeMap<Uid, Sent>,
    /// This is `None` once the news is complete.
    awaited: Option<Awaited>,
}

#[derive(Default, PartialEq)]
struct Sent {
    links: Arc<Links>,
    keys: Option<BTreeSet<String>>,
}

/// How far this leader has come in learning all the links.
#[derive(Default)]
struct Awaited {
    listed: BTreeSet<OwnerKind>,
    /// The uids of the owners that have told their links, or have none to tell.
    heard: BTreeSet<Uid>,
    /// Propagations share one watch, so the first plan shows that all of them could make one.
    first_propagation_at: Option<Instant>,
}

impl News {
    pub fn new(sender: UnboundedSender<CopyNews>) -> Self {
        Self { sender, sent: BTreeMap::new(), awaited: Some(Awaited::default()) }
    }

    /// Whether anyone listens, which only a rule with `rollout` does.
    pub fn is_wanted(&self) -> bool {
        !self.sender.is_closed()
    }

    pub fn is_complete(&self) -> bool {
        self.awaited.is_none()
    }

    pub fn links_of(&self, owner: &str) -> Arc<Links> {
        self.sent.get(owner).map(|sent| sent.links.clone()).unwrap_or_default()
    }

    /// Sends an owner's links, if they have changed.
    pub fn tell(&mut self, policy: &Policy, links: Links) {
        let (owner, keys) = (&policy.owner.uid, policy.projection.keys.clone());
        if links.is_empty() {
            return self.retract(owner);
        }
        let sent = Sent { links: Arc::new(links), keys };
        if self.sent.get(owner) == Some(&sent) {
            return;
        }
        let key = |id: &NamespacedName| SourceKey {
            kind: policy.kind,
            namespace: id.namespace.clone(),
            name: id.name.clone(),
        };
        let link = |(copy, source)| CopyLink { copy: key(copy), origin: key(source), keys: sent.keys.clone() };
        _ = self.sender.send(CopyNews::Links { owner: owner.clone(), links: sent.links.iter().map(link).collect() });
        self.sent.insert(owner.clone(), sent);
    }

    /// Says that an owner has no links any longer, if it had any.
    pub fn retract(&mut self, owner: &str) {
        if let Some((owner, _)) = self.sent.remove_entry(owner) {
            _ = self.sender.send(CopyNews::Links { owner, links: Vec::new() });
        }
    }

    /// Stops waiting for an owner. Its links stay as they are.
    pub fn stop_awaiting(&mut self, owner: &str) {
        if let Some(awaited) = &mut self.awaited {
            awaited.heard.insert(owner.into());
        }
    }

    pub fn note_propagation_planned(&mut self) {
        if let Some(awaited) = &mut self.awaited {
            awaited.first_propagation_at.get_or_insert_with(Instant::now);
        }
    }

    pub fn note_listed(&mut self, kind: OwnerKind) {
        if let Some(awaited) = &mut self.awaited {
            awaited.listed.insert(kind);
        }
    }

    /// Says that the news is incomplete, until every owner has been listed and heard again.
    pub fn start_over(&mut self) {
        if self.awaited.replace(Awaited::default()).is_none() {
            _ = self.sender.send(CopyNews::IsComplete(false));
        }
    }

    /// Retracts the links of the owners that are gone, and says so if the news has become complete.
    ///
    /// `owners` has the kind of each owner that is reconciled, by its uid.
    pub fn review(&mut self, mut enabled: impl Iterator<Item = OwnerKind>, owners: &BTreeMap<Uid, OwnerKind>) {
        if self.awaited.as_ref().is_some_and(|awaited| !enabled.all(|kind| awaited.listed.contains(&kind))) {
            return;
        }
        let gone: Vec<_> = self.sent.keys().filter(|owner| !owners.contains_key(*owner)).cloned().collect();
        for owner in gone {
            self.retract(&owner);
        }
        let has_heard_enough = |awaited: &mut Awaited| {
            let is_grace_over = awaited.first_propagation_at.is_some_and(|at| at.elapsed() >= PROPAGATIONS_GRACE);
            let mut unheard = owners.iter().filter(|(uid, _)| !awaited.heard.contains(*uid));
            unheard.all(|(_, kind)| *kind != OwnerKind::Mirror && is_grace_over)
        };
        if self.awaited.take_if(has_heard_enough).is_some() {
            _ = self.sender.send(CopyNews::IsComplete(true));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

    use super::*;
    use crate::base::object::Object;

    fn drain(receiver: &mut UnboundedReceiver<CopyNews>) -> Vec<String> {
        let outline = |news| match news {
            CopyNews::Links { owner, links } => format!("{owner} has {}", links.len()),
            CopyNews::IsComplete(is_complete) => is_complete.to_string(),
        };
        std::iter::from_fn(|| receiver.try_recv().ok()).map(outline).collect()
    }

    #[test]
    fn links_are_sent_once_and_an_owner_that_went_under_another_leader_is_retracted() {
        let spec = json!({"kind": "ConfigMap", "from": {"namespaces": ["a"]}, "to": {"namespaces": ["b"]}});
        let policy = OwnerKind::Mirror.policy(&Object(json!({"metadata": {"uid": "m"}, "spec": spec}))).unwrap();
        let links = Links::from([(NamespacedName::new("b", "x"), NamespacedName::new("a", "x"))]);
        let (sender, mut receiver) = unbounded_channel();
        let (mut news, kinds) = (News::new(sender), || [OwnerKind::Mirror].into_iter());
        let owners = BTreeMap::from([("m".into(), OwnerKind::Mirror)]);

        news.note_listed(OwnerKind::Mirror);
        news.review(kinds(), &owners);
        for _ in 0..2 {
            news.tell(&policy, links.clone());
            news.stop_awaiting("m");
            news.review(kinds(), &owners);
        }
        assert_eq!(drain(&mut receiver), ["m has 1", "true"]);

        news.start_over();
        news.review(kinds(), &BTreeMap::new());
        assert_eq!(drain(&mut receiver), ["false"]);
        news.note_listed(OwnerKind::Mirror);
        news.review(kinds(), &BTreeMap::new());
        assert_eq!(drain(&mut receiver), ["m has 0", "true"]);
    }

    #[test]
    fn a_slow_propagation_is_awaited_for_a_while_and_a_mirror_until_it_is_heard() {
        for (kind, is_complete) in [(OwnerKind::ConfigMapPropagation, true), (OwnerKind::Mirror, false)] {
            let (mut news, owners) = (News::new(unbounded_channel().0), BTreeMap::from([("slow".into(), kind)]));
            news.note_propagation_planned();
            news.review(std::iter::empty(), &owners);
            assert!(!news.is_complete());

            news.awaited.as_mut().unwrap().first_propagation_at = Instant::now().checked_sub(PROPAGATIONS_GRACE);
            news.review(std::iter::empty(), &owners);
            assert_eq!(news.is_complete(), is_complete);
        }
    }
}
