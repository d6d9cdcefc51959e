//! The judge. It reads the server's history, and shares no logic with what it judges.
//!
//! It treats the record as opaque, and knows of a replica only which events were sent to it.
//! Each allowance quotes the guarantee or the limit in docs/internals/guarantees.md or docs/limits.md that grants it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    forger,
    users::{Setting, Style},
};
use crate::{
    base::object::{Object, Update, Version, elements},
    bump::{
        engine::tests::bed::{DEPENDENTS, RECORD, SOURCES, counter_of},
        model::watch_plan::WatchId,
    },
};

#[derive(Debug)]
#[expect(dead_code, reason = "the fields are for the message of a failure")]
pub enum Violation {
    Missed {
        app: String,
        source: String,
    },
    Needless {
        app: String,
    },
    /// A bump of a paused dependent, or a counter that did not rise by one.
    Improper {
        app: String,
    },
    /// A source was read for an app whose references have never covered it.
    Uncovered {
        app: String,
        source: String,
    },
    /// What a tenant has forged is still in its record.
    ForgeryKept,
    /// The requests did not stop, or a restart caused a write.
    Restless,
}

/// What a replica has been sent since it started.
#[derive(Default)]
pub struct Shown {
    sources: bool,
    apps: BTreeMap<String, Version>,
}

impl Shown {
    pub fn note(&mut self, watch: WatchId, update: &Update) {
        match (watch, update) {
            (SOURCES, Update::Synced(_)) => self.sources = true,
            (DEPENDENTS, Update::Listed(it) | Update::Applied(it)) => {
                _ = self.apps.insert(it.name().into(), it.version());
            }
            _ => {}
        }
    }

    fn has(&self, app: &str, version: Version) -> bool {
        self.sources && self.apps.get(app).is_some_and(|shown| *shown >= version)
    }
}

/// `None` is absent.
type Content = Option<u32>;

#[derive(Clone)]
pub struct Oracle {
    setting: Setting,
    cursor: usize,
    is_installed: bool,
    /// What each source has held in this round, in order.
    sources: BTreeMap<String, Vec<Content>>,
    apps: BTreeMap<String, App>,
    /// Each app with each source that it has ever used.
    ever_used: BTreeSet<(String, String)>,
    /// The record of the forger's app.
    forgers_record: String,
}

#[derive(Clone)]
struct App {
    object: Object,
    /// The version of bumper's last write.
    written: Version,
    /// In this round.
    bumps: usize,
    /// Whether it was created in this round.
    is_young: bool,
    links: BTreeMap<String, Link>,
}

/// One source of one app.
#[derive(Clone)]
#[expect(clippy::struct_excessive_bools, reason = "the flags are independent of each other")]
struct Link {
    /// False for one that the app has dropped in this round.
    active: bool,
    since: Version,
    /// Whether bumper has written a record since.
    saved: bool,
    /// Whether the app was created with this source, in a cluster where that moment can be ordered with the source's edits.
    is_from_creation: bool,
    /// What the app should end up with.
    due: Content,
    /// What it last started with.
    loaded: Content,
    /// With the source at any of these, no further bump is owed.
    settled: BTreeSet<Content>,
    /// Each allows one bump.
    changes: usize,
    /// Whether the source changed shortly before `since`, which a later write to it would hide.
    recent: bool,
}

impl Oracle {
    pub fn new(setting: Setting) -> Self {
        Self {
            setting,
            cursor: 0,
            is_installed: false,
            sources: BTreeMap::new(),
            apps: BTreeMap::new(),
            ever_used: BTreeSet::new(),
            forgers_record: String::new(),
        }
    }

    pub fn follow(&mut self, history: &[(WatchId, Update)], replicas: &[&Shown]) -> Result<(), Violation> {
        for event in &history[std::mem::replace(&mut self.cursor, history.len())..] {
            match event {
                (SOURCES, Update::Applied(it)) => {
                    self.source(it.name(), it.0["data"]["k"].as_str().and_then(|k| k.parse().ok()));
                }
                (SOURCES, Update::Deleted(it)) => self.source(it.name(), None),
                (_, Update::Applied(it)) => self.app(it, replicas)?,
                (_, Update::Deleted(it)) => _ = self.apps.remove(it.name()),
                _ => {}
            }
        }
        self.is_installed = true;
        // "First sight is no change": until a record is saved, each replica's first sight may be the baseline. That does
        // not hold for the sources that an app was created with after the install.
        for (name, app) in &mut self.apps {
            for (source, link) in &mut app.links {
                if !link.saved
                    && !link.is_from_creation
                    && replicas.iter().any(|replica| !replica.has(name, link.since))
                {
                    link.due = now(&self.sources, source);
                    link.settled.insert(link.due);
                }
            }
        }
        Ok(())
    }

    pub fn judge_read(&self, app: &str, source: &str) -> Result<(), Violation> {
        let (app, source) = (app.to_owned(), source.to_owned());
        if self.ever_used.contains(&(app.clone(), source.clone())) {
            Ok(())
        } else {
            Err(Violation::Uncovered { app, source })
        }
    }

    fn source(&mut self, name: &str, content: Content) {
        self.sources.entry(name.into()).or_insert(vec![None]).push(content);
        for link in self.apps.values_mut().filter_map(|app| app.links.get_mut(name)) {
            // "A deletion leaves no timestamp."
            link.is_from_creation &= content.is_some();
            // "When unsure, bumper bumps."
            // A list does not show whether a write that came before the adoption changed anything.
            let may_hide_change = !link.saved && content == link.due;
            link.changes += usize::from(std::mem::take(&mut link.recent) || may_hide_change);
            if content != link.due && (content.is_some() || self.setting.bump_on_delete) {
                link.due = content;
                link.changes += 1;
            }
            // "The first arrival of a source without which the pods could not start."
            if link.loaded.is_none() && self.setting.style == (Style::Workload { optional: false }) {
                link.loaded = content;
                link.settled.insert(content);
            }
        }
    }

    fn app(&mut self, new: &Object, replicas: &[&Shown]) -> Result<(), Violation> {
        let name = new.name();
        let uses = elements(&new.0["spec"]["uses"]).filter_map(Value::as_str);
        self.ever_used.extend(uses.map(|source| (name.into(), source.into())));
        // Whoever forges a record can cause or suppress the bumps of that app. The other apps are judged as always.
        if name == forger::APP {
            self.forgers_record = new.annotations().get(RECORD).unwrap_or_default().into();
            return Ok(());
        }
        let unborn = || App {
            object: Object(Value::Null),
            written: Version(0),
            bumps: 0,
            is_young: true,
            links: BTreeMap::new(),
        };
        let app = self.apps.entry(name.into()).or_insert_with(unborn);
        let old = std::mem::replace(&mut app.object, new.clone());
        if old.0["spec"]["uses"] != new.0["spec"]["uses"] {
            // The first app is there before bumper is installed.
            let is_new = old.0.is_null() && self.is_installed && self.setting.ordered;
            app.relink(&self.sources, self.setting, is_new);
        }

        match (old.annotations().get(RECORD), new.annotations().get(RECORD)) {
            (Some(_), None) => {
                // "A record that is removed before a replica has seen it is restored from an older one."
                let unseen = replicas.iter().any(|replica| !replica.has(name, app.written));
                for (source, link) in &mut app.links {
                    // A new replica takes a young app without a record for one that was created while none ran.
                    link.changes += usize::from(app.is_young);
                    (link.saved, link.is_from_creation) = (false, false);
                    link.settled.extend(past(&self.sources, source).iter().filter(|_| unseen));
                }
                app.bumps *= usize::from(!unseen);
            }
            (old, new_record) if old != new_record => {
                app.written = new.version();
                app.links.values_mut().for_each(|link| link.saved = true);
            }
            _ => {}
        }

        if counter_of(new) != counter_of(&old) {
            if counter_of(new) != counter_of(&old) + 1 || app.is_paused() {
                return Err(Violation::Improper { app: name.into() });
            }
            app.bumps += 1;
            let changes: usize = app.links.values().map(|link| link.changes).sum();
            if app.bumps > changes || !app.links.values().any(|link| link.active && link.changes > 0) {
                return Err(Violation::Needless { app: name.into() });
            }
            app.restart(&self.sources);
            if changes == 1 {
                // There is no doubt about what this bump delivered, so undoing that is a change.
                app.links
                    .values_mut()
                    .filter(|link| link.changes == 1)
                    .for_each(|link| link.settled = [link.due].into());
            }
        } else if old.0["spec"]["template"] != new.0["spec"]["template"] {
            app.restart(&self.sources);
        }
        Ok(())
    }

    /// Ends a round, once bumper has nothing left to do.
    pub fn rest(&mut self) -> Result<(), Violation> {
        if self.forgers_record.contains(forger::MARK) {
            return Err(Violation::ForgeryKept);
        }
        for (name, app) in &mut self.apps {
            let paused = app.is_paused();
            (app.bumps, app.is_young) = (0, false);
            app.links.retain(|_, link| link.active);
            for (source, link) in &mut app.links {
                if paused || (now(&self.sources, source).is_none() && !self.setting.bump_on_delete) {
                    link.changes = link.changes.min(1);
                } else if link.settled.contains(&link.due) {
                    (link.settled, link.changes, link.recent) = ([link.due].into(), 0, false);
                } else {
                    return Err(Violation::Missed { app: name.clone(), source: source.clone() });
                }
            }
        }
        self.sources.values_mut().for_each(|past| _ = past.drain(..past.len() - 1));
        Ok(())
    }
}

impl App {
    fn relink(&mut self, sources: &BTreeMap<String, Vec<Content>>, setting: Setting, is_from_creation: bool) {
        let uses: Vec<_> = elements(&self.object.0["spec"]["uses"]).filter_map(Value::as_str).collect();
        self.links.iter_mut().for_each(|(source, link)| link.active &= uses.contains(&&**source));
        for source in uses {
            let old = self.links.remove(source);
            let link = match old {
                Some(link) if link.active => link,
                // Where one is dropped and taken on again, bumper may not have noticed either.
                old => {
                    let (past, due) = (past(sources, source), now(sources, source));
                    let (changes, mut settled) = old.map(|it| (it.changes, it.settled)).unwrap_or_default();
                    settled.extend(past);
                    let earlier = past.len() - 1;
                    // "When unsure, bumper bumps": a list gives an absence no version.
                    // Nor does it show which references an app that it shows first was created with.
                    let is_ordered = setting.ordered && (is_from_creation || !self.is_young);
                    let unsure = if is_ordered { earlier.min(usize::from(due.is_none())) } else { earlier };
                    let (since, changes, recent) = (self.object.version(), changes + unsure, earlier > 0);
                    Link {
                        active: true,
                        since,
                        saved: false,
                        is_from_creation,
                        due,
                        loaded: due,
                        settled,
                        changes,
                        recent,
                    }
                }
            };
            self.links.insert(source.into(), link);
        }
    }

    /// The app starts with what its sources hold now. Their earlier contents are settled too, as
    /// "a change that is undone before its bump causes none".
    fn restart(&mut self, sources: &BTreeMap<String, Vec<Content>>) {
        for (source, link) in &mut self.links {
            link.loaded = now(sources, source);
            link.settled.extend(past(sources, source));
        }
    }

    fn is_paused(&self) -> bool {
        self.object.annotations().is_true("bumper.dev/pause")
    }
}

fn past<'a>(sources: &'a BTreeMap<String, Vec<Content>>, name: &str) -> &'a [Content] {
    sources.get(name).map_or(&[None], Vec::as_slice)
}

fn now(sources: &BTreeMap<String, Vec<Content>>, name: &str) -> Content {
    past(sources, name).last().copied().flatten()
}
