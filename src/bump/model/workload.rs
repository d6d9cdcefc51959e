//! The references of an object with a pod template, from its opt-in annotations.
//!
//! Each dialect of annotations adds to one set of [`OptIns`]. A malformed annotation is reported
//! and skipped; the rest of them still count.

mod reloader;
pub mod template;
mod wave;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use self::template::{Mechanism, Usage};
use super::{
    annotation::flag,
    problem::{MAX_PROBLEMS, Problem},
    reference::{MAX_SOURCES, MuteRules, NameMatch, UnboundReference},
};
use crate::{
    base::{
        names::{clip, is_dns_subdomain},
        object::{Object, SourceKind, Strings},
    },
    rule::{Dialect, Workload},
};

impl Dialect {
    /// The annotation that follows all that a workload uses.
    pub fn opt_in(self) -> &'static str {
        match self {
            Self::Bumper => "bumper.dev/auto",
            Self::Reloader => reloader::AUTO,
            Self::Wave => wave::OPT_IN,
        }
    }
}

/// What a workload's annotations ask for.
pub struct OptIns<'a> {
    usages: Vec<Usage<'a>>,
    named: BTreeMap<(SourceKind, &'a str), Coverage>,
    patterns: Vec<UnboundReference>,
    /// How many patterns it has, valid or not.
    pattern_count: usize,
    excluded: BTreeSet<(SourceKind, &'a str)>,
    /// Whether it has turned down the rule's `auto`.
    opted_out: bool,
    /// Whether it has asked for what its template uses.
    automatic: bool,
    /// The annotation by which it asks for Secrets in so many words.
    requests_secrets: Option<&'static str>,
    /// One bump, this long after the first change.
    pub period: Option<Duration>,
    pub problems: Vec<Problem>,
}

struct Coverage {
    /// `None` is the whole source.
    keys: Option<BTreeSet<String>>,
    /// Whether the source must carry Reloader's `match`.
    needs_match: bool,
}

impl<'a> OptIns<'a> {
    pub fn read(workload: &Workload, object: &'a Object, secrets: bool) -> Self {
        let template = workload.template.get(&object.0);
        let mut opt_ins = Self {
            usages: template::usages(template),
            named: BTreeMap::new(),
            patterns: Vec::new(),
            pattern_count: 0,
            excluded: BTreeSet::new(),
            opted_out: false,
            automatic: false,
            requests_secrets: None,
            period: None,
            problems: Vec::new(),
        };
        for dialect in &workload.dialects {
            match dialect {
                Dialect::Bumper => opt_ins.read_own(object.annotations()),
                Dialect::Reloader => {
                    reloader::read(&mut opt_ins, object.annotations(), Strings(&template["metadata"]["annotations"]));
                }
                Dialect::Wave => wave::read(&mut opt_ins, object),
            }
        }
        if workload.auto && !opt_ins.opted_out {
            opt_ins.follow_used(|usage| Some(usage.coverage()));
        }
        if let Some(annotation) = opt_ins.requests_secrets.filter(|_| !secrets) {
            let note = format!(
                "{annotation} asks for Secrets, which are not followed without `secrets: true` in bumper's config"
            );
            opt_ins.problems.push(Problem::invalid(note));
        }
        opt_ins
    }

    pub fn has_opted_in(&self) -> bool {
        self.automatic || !self.named.is_empty() || !self.patterns.is_empty()
    }

    pub fn take_references(&mut self, workload: &Workload) -> Vec<UnboundReference> {
        let reloader_ignore = workload.dialects.contains(&Dialect::Reloader);
        let required: BTreeSet<_> = self.usages.iter().filter(|it| !it.optional).map(|it| (it.kind, it.name)).collect();
        let named = std::mem::take(&mut self.named).into_iter().filter(|(source, _)| !self.excluded.contains(source));
        let named = named.map(|((kind, name), coverage)| UnboundReference {
            keys: coverage.keys,
            required: required.contains(&(kind, name)),
            mute_rules: MuteRules { reloader_ignore, reloader_match: coverage.needs_match },
            ..UnboundReference::new(kind, NameMatch::Name(name.into()))
        });
        let mut exceptions = BTreeMap::<_, Arc<BTreeSet<_>>>::new();
        let except = |kind| Arc::new(self.excluded.iter().filter(|it| it.0 == kind).map(|it| it.1.into()).collect());
        let patterns = self.patterns.drain(..).map(|reference| UnboundReference {
            except: Some(exceptions.entry(reference.kind).or_insert_with(|| except(reference.kind)).clone()),
            mute_rules: MuteRules { reloader_ignore, reloader_match: false },
            // A name with a dot is a pattern too.
            required: matches!(&reference.name_match, NameMatch::Pattern(text, _) if required.contains(&(reference.kind, &**text))),
            ..reference
        });
        named.take(MAX_SOURCES + 1).chain(patterns).collect()
    }

    fn read_own(&mut self, annotations: Strings<'a>) {
        match flag(annotations, Dialect::Bumper.opt_in(), &mut self.problems) {
            Some(true) => self.follow_used(|usage| Some(usage.coverage())),
            Some(false) => self.opted_out = true,
            None => {}
        }
        for (kind, key) in
            [(SourceKind::ConfigMap, "bumper.dev/configmaps"), (SourceKind::Secret, "bumper.dev/secrets")]
        {
            for name in items(annotations, key) {
                self.follow_named(key, kind, name);
            }
        }
        for item in items(annotations, "bumper.dev/exclude") {
            let source = item.split_once('/').filter(|(_, name)| is_dns_subdomain(name)).and_then(|(kind, name)| {
                Some((SourceKind::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(kind))?, name))
            });
            match source {
                Some(source) => _ = self.excluded.insert(source),
                None => self.reject("bumper.dev/exclude", item, "is not configmap/NAME or secret/NAME"),
            }
        }
    }

    /// Follows each source that the template uses, as `want` says.
    fn follow_used(&mut self, coverage: impl Fn(&Usage<'_>) -> Option<Coverage>) {
        self.automatic = true;
        let wanted: Vec<_> =
            self.usages.iter().filter_map(|usage| Some((usage.kind, usage.name, coverage(usage)?))).collect();
        for (kind, name, coverage) in wanted {
            self.follow(kind, name, coverage);
        }
    }

    fn follow_named(&mut self, annotation: &'static str, kind: SourceKind, name: &'a str) {
        if is_dns_subdomain(name) {
            self.note_explicit_request(annotation, kind);
            self.follow(kind, name, Coverage::WHOLE);
        } else {
            self.reject(annotation, name, &format!("is not the name of a {} in this namespace", kind.name()));
        }
    }

    /// Of two wants for one source, the wider wins.
    fn follow(&mut self, kind: SourceKind, name: &'a str, mut coverage: Coverage) {
        if let Some(other) = self.named.remove(&(kind, name)) {
            coverage = match (coverage.needs_match, other.needs_match) {
                (true, false) | (false, true) => Coverage::WHOLE,
                (needs_match, _) => {
                    let keys = other.keys.zip(coverage.keys).map(|(mut keys, more)| {
                        keys.extend(more);
                        keys
                    });
                    Coverage { keys, needs_match }
                }
            };
        }
        self.named.insert((kind, name), coverage);
    }

    fn note_explicit_request(&mut self, annotation: &'static str, kind: SourceKind) {
        if kind == SourceKind::Secret {
            self.requests_secrets = Some(annotation);
        }
    }

    fn reject(&mut self, annotation: &str, item: &str, why: &str) {
        // One place is kept for the news that a limit is passed.
        if self.problems.len() < MAX_PROBLEMS - 1 {
            self.problems.push(Problem::invalid(format!("{annotation}: `{}` is ignored, as it {why}", clip(item, 80))));
        }
    }
}

impl Coverage {
    const WHOLE: Self = Self { keys: None, needs_match: false };
}

impl Usage<'_> {
    /// Just the keys that are used.
    fn coverage(&self) -> Coverage {
        Coverage {
            keys: self.keys.as_ref().map(|keys| keys.iter().map(|key| (*key).into()).collect()),
            ..Coverage::WHOLE
        }
    }

    /// Wave narrows to keys everywhere but in a plain volume.
    fn coverage_in_wave(&self) -> Coverage {
        if self.mechanism == Mechanism::Volume { Coverage::WHOLE } else { self.coverage() }
    }
}

/// The comma-separated items of an annotation.
fn items<'a>(annotations: Strings<'a>, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    annotations.get(key).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty())
}
