//! Reads which sources a workload follows. A workload is an object with a pod template, and it opts in with
//! annotations.
//!
//! Each dialect of annotations adds to the same [`OptIns`]. A malformed annotation is reported and skipped, and the
//! others still count.

mod classes;
mod reloader;
pub mod template;
mod wave;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

pub use self::classes::Classes;
use self::template::{Mechanism, Usage};
use super::{
    annotation::flag,
    pattern::{Pattern, Patterns},
    problem::{MAX_PROBLEMS, Problem},
    reference::{MAX_SOURCES, MuteRules, NameMatch, UnboundReference},
};
use crate::{
    base::{
        names::{clip, is_data_key, is_dns_subdomain},
        object::{Name, Object, SourceKind, Strings},
        well_known::{AUTO, CONFIGMAPS, EXCLUDE, RELOADER_AUTO, SECRETS, WAVE_OPT_IN},
    },
    rule::{Dialect, Workload},
};

impl Dialect {
    /// Returns the annotation with which a workload follows every source that its pod template uses.
    pub fn opt_in(self) -> &'static str {
        match self {
            Self::Bumper => AUTO,
            Self::Reloader => RELOADER_AUTO,
            Self::Wave => WAVE_OPT_IN,
        }
    }
}

/// What a workload's annotations ask for.
pub struct OptIns<'a> {
    /// Every mention of a source in the pod template.
    usages: Vec<Usage<'a>>,
    /// The sources that are followed by name.
    named: BTreeMap<(SourceKind, &'a str), Coverage>,
    /// The sources of which an annotation lists single keys. `auto` then does not follow them as a whole.
    narrowed: BTreeSet<(SourceKind, &'a str)>,
    patterns: Vec<UnboundReference>,
    pub classes: Classes<'a>,
    /// How many patterns the annotations list, including the invalid ones.
    pattern_count: usize,
    namespace_patterns: &'a mut Patterns,
    /// The patterns that it has taken from those of its namespace, including the invalid ones.
    pub compiled: Vec<Arc<Pattern>>,
    /// Whether the namespace had no room to compile one of its patterns.
    pub lacks_room: bool,
    /// The sources that `bumper.dev/exclude` leaves out, whoever asks for them.
    excluded: BTreeSet<(SourceKind, &'a str)>,
    /// The sources that Reloader's exclusions leave out of what is followed on Reloader's behalf.
    excluded_for_reloader: BTreeSet<(SourceKind, &'a str)>,
    /// The sources that annotations list by name, each with one such annotation.
    listed: BTreeMap<(SourceKind, &'a str), &'static str>,
    /// The kinds for which an `auto` annotation is "false". That matters only if the rule has `auto: true`, which then
    /// does not apply to them.
    opted_out: BTreeSet<SourceKind>,
    /// Whether the workload follows what its pod template uses, without naming it.
    automatic: bool,
    /// For each kind, an annotation that explicitly asks for it. That gets a warning if the kind is not followed.
    pub requests: BTreeMap<SourceKind, &'static str>,
    /// Reloader's `pause-period`. Changes are gathered into one bump, this long after the first of them.
    pub period: Option<Duration>,
    pub problems: Vec<Problem>,
}

/// How much of a source a workload follows.
struct Coverage {
    /// The keys that are followed. `None` means the whole source.
    keys: Option<BTreeSet<String>>,
    /// The keys that reach the pods. They are fewer than `keys` where `subPath` leaves some out.
    mounted_keys: Option<BTreeSet<String>>,
    /// Whether the source causes bumps only if it has Reloader's `match` annotation.
    needs_match: bool,
    /// Whether it is followed only on Reloader's behalf. Only then do Reloader's exclusions and its `ignore` count.
    is_for_reloader: bool,
}

impl<'a> OptIns<'a> {
    /// Reads the annotations of each dialect that the rule accepts. `secrets` says whether the config follows
    /// Secrets.
    pub fn read(workload: &Workload, object: &'a Object, secrets: bool, namespace_patterns: &'a mut Patterns) -> Self {
        let template = workload.template.get(&object.0);
        let mut opt_ins = Self {
            usages: template::usages(template),
            named: BTreeMap::new(),
            narrowed: BTreeSet::new(),
            patterns: Vec::new(),
            classes: Classes::used_by(template),
            pattern_count: 0,
            namespace_patterns,
            compiled: Vec::new(),
            lacks_room: false,
            excluded: BTreeSet::new(),
            excluded_for_reloader: BTreeSet::new(),
            listed: BTreeMap::new(),
            opted_out: BTreeSet::new(),
            automatic: false,
            requests: BTreeMap::new(),
            period: None,
            problems: Vec::new(),
        };
        for dialect in &workload.dialects {
            match dialect {
                Dialect::Bumper => {
                    opt_ins.read_own(object.annotations(), Strings(&template["metadata"]["annotations"]));
                }
                Dialect::Reloader => reloader::read(&mut opt_ins, object.annotations(), template),
                Dialect::Wave => wave::read(&mut opt_ins, object),
            }
        }
        // The rule's `auto` stands in for Reloader's `--auto-reload-all`, if the rule reads Reloader's annotations.
        let is_for_reloader = workload.dialects.contains(&Dialect::Reloader);
        for kind in SourceKind::ALL {
            if workload.auto && !opt_ins.opted_out.contains(&kind) {
                opt_ins.follow_used(|usage| {
                    (usage.kind == kind).then(|| Coverage { is_for_reloader, ..usage.coverage() })
                });
            }
        }
        if workload.auto {
            opt_ins.classes.follow_for_rule(is_for_reloader);
        }
        opt_ins.check_exclusions();
        if let Some(annotation) = opt_ins.requests.get(&SourceKind::Secret).filter(|_| !secrets) {
            let note = format!(
                "{annotation} asks for Secrets, which are not followed without `secrets: true` in bumper's config"
            );
            opt_ins.problems.push(Problem::invalid(note));
        }
        opt_ins
    }

    pub fn has_opted_in(&self) -> bool {
        self.automatic || !self.listed.is_empty() || !self.patterns.is_empty() || self.classes.is_asked_for()
    }

    /// Turns what was asked for into references, leaving out the excluded sources.
    pub fn take_references(&mut self) -> Vec<UnboundReference> {
        let used = self.used();
        let required: BTreeSet<_> = self.usages.iter().filter(|it| !it.optional).map(|it| (it.kind, it.name)).collect();

        let mut named = std::mem::take(&mut self.named);
        named.retain(|source, _| !self.excluded.contains(source));
        // One more than the limit is kept, so that `decide` can see that the limit was exceeded.
        let named = named.into_iter().take(MAX_SOURCES + 1).map(|((kind, name), coverage)| UnboundReference {
            has_listed_keys: self.narrowed.contains(&(kind, name)),
            keys: coverage.keys,
            mounted_keys: coverage.mounted_keys,
            required: required.contains(&(kind, name)),
            mute_rules: MuteRules { reloader_ignore: coverage.is_for_reloader, reloader_match: coverage.needs_match },
            listed_in: self.listed.get(&(kind, name)).copied().filter(|_| !used.contains(&(kind, name))),
            ..UnboundReference::new(kind, NameMatch::Name(name.into()))
        });
        let mut references: Vec<_> = named.collect();

        let mut exclusions = BTreeMap::new();
        for mut pattern in std::mem::take(&mut self.patterns) {
            let kind = pattern.kind;
            let excluded = exclusions.entry(kind).or_insert_with(|| Arc::new(self.excluded_names(kind)));
            pattern.except = Some(Arc::clone(excluded));
            pattern.mute_rules = MuteRules { reloader_ignore: true, reloader_match: false };
            // A name with a dot is read as a pattern, and may still name a source that the pods require.
            if let NameMatch::Pattern(compiled) = &pattern.name_match {
                pattern.required = required.contains(&(kind, &*compiled.text));
                pattern.listed_in.take_if(|_| used.contains(&(kind, &*compiled.text)));
            }
            references.push(pattern);
        }
        references
    }

    fn excluded_names(&self, kind: SourceKind) -> BTreeSet<Name> {
        let excluded = self.excluded.iter().chain(&self.excluded_for_reloader);
        excluded.filter(|(other, _)| *other == kind).map(|&(_, name)| name.into()).collect()
    }

    /// The sources that the pod template uses.
    fn used(&self) -> BTreeSet<(SourceKind, &'a str)> {
        self.usages.iter().map(|usage| (usage.kind, usage.name)).collect()
    }

    /// Reports the exclusions that leave nothing out.
    fn check_exclusions(&mut self) {
        const UNMATCHED: &str = "matches no source that the pod template uses or that an annotation names";
        let used = self.used();
        let is_unmatched = |source @ &(kind, name): &(SourceKind, &str)| {
            let matches = |pattern: &UnboundReference| {
                pattern.kind == kind && matches!(&pattern.name_match, NameMatch::Pattern(it) if it.matches(name))
            };
            !used.contains(source) && !self.listed.contains_key(source) && !self.patterns.iter().any(matches)
        };
        let own = self.excluded.iter().filter(|source| is_unmatched(source));
        let own = own.map(|(kind, name)| (EXCLUDE, format!("{}/{name}", kind.lowercase()), UNMATCHED));
        let reloaders = self.excluded_for_reloader.iter().filter_map(|source @ &(kind, name)| {
            let why = if self.named.contains_key(source) && !self.excluded.contains(source) {
                "is followed through annotations that are not Reloader's; use bumper.dev/exclude"
            } else {
                is_unmatched(source).then_some(UNMATCHED)?
            };
            Some((reloader::exclusion_key(kind), name.to_owned(), why))
        });
        for (annotation, item, why) in own.chain(reloaders).take(MAX_PROBLEMS).collect::<Vec<_>>() {
            self.reject(annotation, &item, why);
        }
    }

    /// Reads the `bumper.dev` annotations, from the workload and from its pod template. Their lists add up, and the
    /// workload's own `auto` overrides the template's.
    fn read_own(&mut self, own: Strings<'a>, template: Strings<'a>) {
        let auto = Dialect::Bumper.opt_in();
        let items = |key| items(own, key).chain(items(template, key));
        for (kind, key) in [(SourceKind::ConfigMap, CONFIGMAPS), (SourceKind::Secret, SECRETS)] {
            for item in items(key) {
                self.follow_item(key, kind, item);
            }
        }
        match flag(if own.get(auto).is_some() { own } else { template }, auto, &mut self.problems) {
            Some(true) => {
                self.follow_used(|usage| Some(usage.coverage()));
                self.classes.follow(auto, |_| true);
            }
            Some(false) => {
                self.opted_out.extend(SourceKind::ALL);
                self.classes.opt_out();
            }
            None => {}
        }
        for item in items(EXCLUDE) {
            match parse_kind_and_name(item) {
                Some(source) => _ = self.excluded.insert(source),
                None if self.classes.exclude(item) => {}
                None => self.reject(
                    EXCLUDE,
                    item,
                    "is not configmap/NAME, secret/NAME, or secretproviderclass/NAME of a class that it uses",
                ),
            }
        }
    }

    /// Follows `NAME` or `NAME:KEY`.
    fn follow_item(&mut self, annotation: &'static str, kind: SourceKind, item: &'a str) {
        match item.split_once(':') {
            None => self.follow_named(annotation, kind, item, Coverage::WHOLE),
            Some((name, key)) if is_data_key(key) => {
                let keys = Some([key.to_owned()].into());
                self.narrowed.insert((kind, name));
                self.follow_named(
                    annotation,
                    kind,
                    name,
                    Coverage { mounted_keys: keys.clone(), keys, ..Coverage::WHOLE },
                );
            }
            Some(_) => self.reject(annotation, item, "is not NAME or NAME:KEY; for several keys, repeat the name"),
        }
    }

    /// Follows the sources that the pod template uses. `coverage` says how much of each to follow, or `None` to skip
    /// it.
    fn follow_used(&mut self, coverage: impl Fn(&Usage<'_>) -> Option<Coverage>) {
        self.automatic = true;
        let wanted: Vec<_> =
            self.usages.iter().filter_map(|usage| Some((usage.kind, usage.name, coverage(usage)?))).collect();
        for (kind, name, coverage) in wanted {
            if coverage.keys.is_some() || !self.narrowed.contains(&(kind, name)) {
                self.follow(kind, name, coverage);
            }
        }
    }

    fn follow_named(&mut self, annotation: &'static str, kind: SourceKind, name: &'a str, coverage: Coverage) {
        if is_dns_subdomain(name) {
            self.note_explicit_request(annotation, kind);
            self.listed.insert((kind, name), annotation);
            self.follow(kind, name, coverage);
        } else {
            self.reject(annotation, name, &format!("is not the name of a {} in this namespace", kind.name()));
        }
    }

    /// Follows a source. If it is followed already, the result covers what either request covers.
    fn follow(&mut self, kind: SourceKind, name: &'a str, coverage: Coverage) {
        if coverage.is_for_reloader && self.excluded_for_reloader.contains(&(kind, name)) {
            return;
        }
        let coverage = match self.named.remove(&(kind, name)) {
            Some(earlier) => earlier.union(coverage),
            None => coverage,
        };
        self.named.insert((kind, name), coverage);
    }

    fn note_explicit_request(&mut self, annotation: &'static str, kind: SourceKind) {
        self.requests.insert(kind, annotation);
    }

    fn reject(&mut self, annotation: &str, item: &str, why: &str) {
        // The last place is kept free for the problem that says that a limit was exceeded.
        if self.problems.len() < MAX_PROBLEMS - 1 {
            self.problems.push(Problem::invalid(format!("{annotation}: `{}` is ignored, as it {why}", clip(item, 80))));
        }
    }
}

impl Coverage {
    const WHOLE: Self = Self { keys: None, mounted_keys: None, needs_match: false, is_for_reloader: false };
    const FOR_RELOADER: Self = Self { keys: None, mounted_keys: None, needs_match: false, is_for_reloader: true };

    fn union(self, other: Self) -> Self {
        let is_for_reloader = self.is_for_reloader && other.is_for_reloader;
        // A request that needs `match` is always for the whole source.
        if self.needs_match != other.needs_match {
            return Self { is_for_reloader, ..Self::WHOLE };
        }
        let union = |keys: Option<BTreeSet<String>>, more: Option<BTreeSet<String>>| {
            let mut keys = keys?;
            keys.extend(more?);
            Some(keys)
        };
        Self {
            keys: union(self.keys, other.keys),
            mounted_keys: union(self.mounted_keys, other.mounted_keys),
            needs_match: self.needs_match,
            is_for_reloader,
        }
    }
}

impl Usage<'_> {
    /// Covers only the keys that the pods use.
    fn coverage(&self) -> Coverage {
        let to_set = |keys: &Vec<&str>| keys.iter().map(|key| (*key).into()).collect();
        let mounted_keys = self.mounted_keys.as_ref().or(self.keys.as_ref());
        Coverage { keys: self.keys.as_ref().map(to_set), mounted_keys: mounted_keys.map(to_set), ..Coverage::WHOLE }
    }

    /// Covers what Wave would: the whole source for a plain volume, and elsewhere only the keys that the pods use.
    fn coverage_in_wave(&self) -> Coverage {
        if self.mechanism == Mechanism::Volume {
            return Coverage::WHOLE;
        }
        let coverage = self.coverage();
        Coverage { mounted_keys: coverage.keys.clone(), ..coverage }
    }
}

/// Reads `configmap/NAME` or `secret/NAME`. The kind may be in any case.
fn parse_kind_and_name(item: &str) -> Option<(SourceKind, &str)> {
    let (kind, name) = item.split_once('/')?;
    let kind = SourceKind::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(kind))?;
    is_dns_subdomain(name).then_some((kind, name))
}

/// Returns the comma-separated items of an annotation.
fn items<'a>(annotations: Strings<'a>, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    annotations.get(key).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty())
}
