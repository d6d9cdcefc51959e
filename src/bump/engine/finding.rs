//! What the comparison of one source with a dependent's record has found.

use std::collections::BTreeSet;

use crate::{
    base::{
        digest::Digest,
        object::{Name, Version},
        pins::Suffix,
    },
    bump::model::{
        record::{Record, VersionedDigest},
        reference::{Narrowing, Reference},
        write_times::Moment,
    },
};

/// How many deleted members of a pattern or selector a record remembers, in case they come back.
pub const MAX_DEPARTED: usize = 32;

/// The id of a reference, and the name of one of its sources.
pub type FindingId = (Name, Name);

/// What the comparison found for one source of one reference.
pub struct Finding<'a> {
    pub reference: &'a Reference,
    pub name: Name,
    /// The digest of what the source holds now. It is `None` if the source is absent or cannot be read.
    pub current: Option<VersionedDigest>,
    /// The digest of the keys that are mounted, if the reference covers more than those.
    pub mounted: Option<Digest>,
    /// The digest that the record had for what reaches the pods, before this comparison.
    pub recorded: Option<Digest>,
    /// The source has not changed since then.
    pub changed: Moment,
    /// Its last change was not made before then.
    pub changed_from: Moment,
    /// Whether the source has `bumper.dev/pause`.
    pub is_paused: bool,
    /// This is set for a ConfigMap that is pinned, or is to be.
    pub pin: Option<PinFinding>,
    pub state: SourceState,
}

/// How a source's pin stands.
#[derive(Clone, Copy, Debug)]
pub struct PinFinding {
    /// The revision that the pod template names.
    pub named: Option<Suffix>,
    /// The revision of what the source holds now.
    pub present: Option<Suffix>,
    /// Whether the source should have a pin.
    pub is_wanted: bool,
    /// Whether the source's change is halted or paused, or it is a copy that is behind, so that the pin stays where it is.
    pub is_frozen: bool,
    /// Whether someone has taken back a bump that may have been for this source.
    pub is_taken_back: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SourceState {
    /// The source cannot be read, which is not the same as its being absent.
    Unknown,
    /// The source holds what the record says, or it is deleted and the rule ignores that.
    Unchanged,
    /// The source differs from the record, but another replica may have written the record from a newer view than ours.
    Unverified,
    /// Only the pods can tell whether a bump is owed, and they have yet to be listed.
    AwaitsPods,
    /// The source differs from the record, but that needs no bump. The record is brought up to date.
    RecordOnly(NoBumpReason),
    /// The source has changed, or a pod has content that was taken back. A bump is owed for it.
    Changed,
    /// The source has changed, and someone else's new pod template will deliver that, once it has replaced the old pods.
    InRelease,
    /// The source has changed, and a bump leaves that change out. Unless a bump is being made, it was rolled back.
    Withheld,
}

impl SourceState {
    /// Whether the dependent has yet to receive a change of the source.
    pub fn is_owed(self) -> bool {
        matches!(self, Self::Changed | Self::InRelease)
    }
}

/// Why a source that differs from the record needs no bump.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoBumpReason {
    /// The content is as recorded, but the digest was made under other settings, such as an earlier `content`.
    SameContent,
    /// Only keys have changed that no mount reaches.
    NotMounted,
    /// The source changed before the dependent began to refer to it.
    ChangedBeforeReference,
    /// Someone else changed the pod template after the source changed, and the new pods have replaced the old.
    ChangedBeforeRelease,
    /// Every pod was created after the source changed.
    PodsWereReplaced,
    /// The source is back at the content that every pod still has, as after the undo of a bump.
    NoPodHadTheChange,
    /// The pod template already names the revision of this content.
    AlreadyPinned,
    /// The pods could not start without this source, so they start with its first content.
    PodsWaitedForIt,
    /// An annotation on the source says that its changes cause no bump.
    Muted,
    /// The source is deleted, and the record has no room to remember it.
    Forgotten,
}

impl<'a> Finding<'a> {
    pub(super) fn unknown(reference: &'a Reference) -> Self {
        Self {
            reference,
            name: reference.name_text().into(),
            current: None,
            mounted: None,
            recorded: None,
            changed: Moment::default(),
            changed_from: Moment::default(),
            is_paused: false,
            pin: None,
            state: SourceState::Unknown,
        }
    }

    pub fn id(&self) -> FindingId {
        (self.reference.id.clone(), self.name.clone())
    }

    pub fn key(&self) -> Name {
        key(&self.reference.id, &self.name)
    }

    /// The revision of the source that the pod template names.
    pub fn pinned_to(&self) -> Option<Suffix> {
        self.pin?.named
    }

    /// Whether the source is to be pinned, and is not yet.
    pub fn lacks_pin(&self) -> bool {
        self.pin.is_some_and(|pin| pin.is_wanted && pin.present.is_some() && pin.named.is_none())
    }

    /// Whether a bump for other sources can leave this one's change out.
    pub fn is_frozen(&self) -> bool {
        self.pin.is_some_and(|pin| pin.is_frozen && pin.named.is_some())
    }

    /// Whether the record has its content as delivered, although an undo has brought back the pin of other content.
    pub fn is_undone(&self) -> bool {
        let names_other = |pin: PinFinding| pin.is_taken_back && pin.named.is_some() && pin.named != pin.present;
        self.state == SourceState::Unchanged && self.pin.is_some_and(names_other)
    }

    /// Whether the bump that is being made leaves its pin where an undo has put it.
    pub fn stays_undone(&self) -> bool {
        self.state == SourceState::Withheld && self.pin.is_some_and(|pin| pin.is_taken_back)
    }

    /// Names the sources of some findings, as a record does.
    pub fn labels<'f>(findings: impl IntoIterator<Item = &'f Self>, namespace: &str) -> BTreeSet<String>
    where
        'a: 'f,
    {
        findings.into_iter().map(|finding| finding.reference.label(&finding.name, namespace)).collect()
    }

    /// The digest of what reaches the pods.
    pub fn content(&self) -> Option<Digest> {
        self.mounted.or(self.current.map(|current| current.digest))
    }

    /// Whether new content reaches the pods without a bump.
    pub fn is_carried(&self) -> bool {
        use NoBumpReason::{AlreadyPinned, ChangedBeforeRelease, NoPodHadTheChange, PodsWaitedForIt, PodsWereReplaced};
        self.content() != self.recorded
            && matches!(
                self.state,
                SourceState::InRelease
                    | SourceState::RecordOnly(
                        ChangedBeforeRelease | PodsWereReplaced | NoPodHadTheChange | PodsWaitedForIt | AlreadyPinned
                    )
            )
    }

    pub(super) fn is_missing(&self) -> bool {
        // Leaving sources out is what `sourceSelector` is for, and the watch cannot tell those from missing ones.
        let is_absent = self.current.is_none() && self.state != SourceState::Unknown;
        is_absent && self.member().is_none() && self.reference.narrowing != Some(Narrowing::Selector)
    }

    /// Enters the source's current digest in a record.
    pub fn write_to(&self, record: &mut Record) {
        if let Some(entry) = record.refs.get_mut(&self.reference.id) {
            entry.set(self.member(), self.current);
            (entry.mounted, entry.keys) = (self.mounted, self.reference.listed_keys());
        }
    }

    /// Makes a record forget which content of this source was delivered, so that a bump is owed for it again.
    pub fn owe_again_in(&self, record: &mut Record) {
        if let Some((entry, current)) = record.refs.get_mut(&self.reference.id).zip(self.current) {
            entry.set(self.member(), Some(VersionedDigest::unknown(Version(current.at.0.saturating_sub(1)))));
            entry.mounted = None;
        }
    }

    /// The digest that a record holds for this source.
    pub(super) fn recorded_in(&self, record: &Record) -> Option<Digest> {
        Some(record.refs.get(&self.reference.id)?.get(self.member())?.digest)
    }

    /// The version at which a record has this source.
    pub fn version_in(&self, record: &Record) -> Option<Version> {
        Some(record.refs.get(&self.reference.id)?.get(self.member())?.at)
    }

    /// Whether the source is a deleted member of an entry that may now remember more of those than [`MAX_DEPARTED`].
    pub fn may_be_forgotten(&self, baseline: &Record) -> bool {
        let entry = baseline.refs.get(&self.reference.id);
        self.current.is_none() && entry.is_some_and(|entry| entry.members.len() > MAX_DEPARTED)
    }

    pub(super) fn member(&self) -> Option<&Name> {
        member(self.reference, &self.name)
    }
}

/// Names one source of one reference, as the maps in a record do.
pub fn key(reference_id: &str, source: &str) -> Name {
    format!("{reference_id}/{source}").into()
}

/// A source of a pattern or a selector is one of its entry's members. The source of a reference by name is not.
pub(super) fn member<'n>(reference: &Reference, name: &'n Name) -> Option<&'n Name> {
    reference.name().is_none().then_some(name)
}
