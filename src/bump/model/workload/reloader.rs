//! Reads the annotations of Stakater Reloader. As with Reloader, a change to any key of a followed source restarts
//! the pods, even if they do not use that key.

use std::sync::Arc;

use serde_json::Value;

use super::{Coverage, OptIns, items};
use crate::{
    base::{
        duration,
        names::is_dns_subdomain,
        object::{SourceKind, Strings},
        well_known::{
            RELOADER_AUTO, RELOADER_CONFIGMAP_AUTO, RELOADER_CONFIGMAP_RELOAD, RELOADER_EXCLUDE_CONFIGMAPS,
            RELOADER_EXCLUDE_PROVIDER_CLASSES, RELOADER_EXCLUDE_SECRETS, RELOADER_PAUSE_PERIOD,
            RELOADER_PROVIDER_CLASS_AUTO, RELOADER_PROVIDER_CLASS_RELOAD, RELOADER_SEARCH, RELOADER_SECRET_AUTO,
            RELOADER_SECRET_RELOAD,
        },
    },
    bump::model::{
        annotation::exact_flag,
        pattern::{MAX_PATTERN_BYTES, Pattern},
        problem::Problem,
        reference::{NameMatch, UnboundReference},
    },
};

/// The keys of the annotations that apply to one kind of source.
struct AnnotationKeys {
    kind: SourceKind,
    auto: &'static str,
    reload: &'static str,
    exclude: &'static str,
}

const BY_KIND: [AnnotationKeys; 2] = [
    AnnotationKeys {
        kind: SourceKind::ConfigMap,
        auto: RELOADER_CONFIGMAP_AUTO,
        reload: RELOADER_CONFIGMAP_RELOAD,
        exclude: RELOADER_EXCLUDE_CONFIGMAPS,
    },
    AnnotationKeys {
        kind: SourceKind::Secret,
        auto: RELOADER_SECRET_AUTO,
        reload: RELOADER_SECRET_RELOAD,
        exclude: RELOADER_EXCLUDE_SECRETS,
    },
];

/// The annotations that opt a workload in to the rotations of its secrets-store CSI volumes.
const CLASS_OPT_INS: [&str; 4] =
    [RELOADER_AUTO, RELOADER_SEARCH, RELOADER_PROVIDER_CLASS_AUTO, RELOADER_PROVIDER_CLASS_RELOAD];

/// The most patterns on one workload. `pattern` has the limits on each, and on those of a namespace.
const MAX_PATTERNS: usize = 32;

impl AnnotationKeys {
    /// The annotations that opt a workload in to this kind of source.
    fn opt_ins(&self) -> [&'static str; 4] {
        [RELOADER_AUTO, RELOADER_SEARCH, self.auto, self.reload]
    }
}

pub fn exclusion_key(kind: SourceKind) -> &'static str {
    BY_KIND.iter().find(|keys| keys.kind == kind).map_or("", |keys| keys.exclude)
}

/// `own` holds the workload's annotations. As with Reloader, the pod template's opt-ins count for a kind of source only
/// if the workload has none for that kind, and exclusions count only on the workload.
pub fn read<'a>(opt_ins: &mut OptIns<'a>, own: Strings<'a>, pod_template: &'a Value) {
    let template = Strings(&pod_template["metadata"]["annotations"]);
    let has_own = |keys: &AnnotationKeys| keys.opt_ins().iter().any(|key| own.get(key).is_some());
    let earlier_problems = opt_ins.problems.len();
    for keys in &BY_KIND {
        opt_ins.excluded_for_reloader.extend(items(own, keys.exclude).map(|name| (keys.kind, name)));
        read_kind(opt_ins, keys, if has_own(keys) { own } else { template });
    }
    let has_own_for_classes = CLASS_OPT_INS.iter().any(|key| own.get(key).is_some());
    opt_ins.classes.excluded_for_reloader.extend(items(own, RELOADER_EXCLUDE_PROVIDER_CLASSES));
    read_classes(opt_ins, if has_own_for_classes { own } else { template });
    // An annotation that the kinds share has been read for each.
    for problem in opt_ins.problems.split_off(earlier_problems) {
        if !opt_ins.problems.contains(&problem) {
            opt_ins.problems.push(problem);
        }
    }

    for (key, _) in template.iter().filter(|(key, _)| own.get(key).is_none()) {
        let mut kinds = BY_KIND.iter().filter(|keys| keys.opt_ins().contains(&key)).peekable();
        if kinds.peek().is_some() && kinds.all(has_own) {
            let why = "the workload itself has one of Reloader's opt-ins for that kind of source";
            opt_ins.problems.push(Problem::invalid(format!("{key} is ignored on the pod template, as {why}")));
        }
    }
    match own.get(RELOADER_PAUSE_PERIOD).map(duration::parse) {
        Some(Ok(period)) => opt_ins.period = Some(period),
        Some(Err(why)) => opt_ins.problems.push(Problem::invalid(format!("{RELOADER_PAUSE_PERIOD} is ignored: {why}"))),
        None => {}
    }
}

/// Reads the opt-ins for one kind of source.
fn read_kind<'a>(opt_ins: &mut OptIns<'a>, keys: &AnnotationKeys, annotations: Strings<'a>) {
    let (auto, auto_for_kind) =
        (boolean(opt_ins, annotations, RELOADER_AUTO), boolean(opt_ins, annotations, keys.auto));
    if auto_for_kind == Some(true) {
        opt_ins.note_explicit_request(keys.auto, keys.kind);
    }
    if auto == Some(true) || auto_for_kind == Some(true) {
        opt_ins.follow_used(|usage| (usage.kind == keys.kind).then_some(Coverage::FOR_RELOADER));
    }
    if auto == Some(false) || auto_for_kind == Some(false) {
        opt_ins.opted_out.insert(keys.kind);
    }
    for pattern in items(annotations, keys.reload) {
        follow_pattern(opt_ins, keys, pattern);
    }
    if exact_flag(annotations, RELOADER_SEARCH, &mut opt_ins.problems) {
        let coverage = || Coverage { needs_match: true, ..Coverage::FOR_RELOADER };
        opt_ins.follow_used(|usage| (usage.kind == keys.kind).then(coverage));
    }
}

fn read_classes(opt_ins: &mut OptIns<'_>, annotations: Strings<'_>) {
    for key in [RELOADER_AUTO, RELOADER_PROVIDER_CLASS_AUTO] {
        match boolean(opt_ins, annotations, key) {
            Some(true) => _ = opt_ins.classes.follow(key, |_| true),
            Some(false) => opt_ins.classes.opt_out(),
            None => {}
        }
    }
    let key = RELOADER_PROVIDER_CLASS_RELOAD;
    for item in items(annotations, key) {
        let Some(pattern) = compile(opt_ins, key, item) else { continue };
        if !opt_ins.classes.follow(key, |name| pattern.matches(name)) {
            opt_ins.reject(key, item, "matches the class of no secrets-store CSI volume in the pod template");
        }
    }
}

/// Reads a boolean as Go's `strconv.ParseBool` does, since that is what Reloader uses.
fn boolean(opt_ins: &mut OptIns<'_>, annotations: Strings<'_>, key: &str) -> Option<bool> {
    match annotations.get(key)? {
        "1" | "t" | "T" | "TRUE" | "true" | "True" => Some(true),
        "0" | "f" | "F" | "FALSE" | "false" | "False" => Some(false),
        other => {
            opt_ins.reject(key, other, "is neither true nor false");
            None
        }
    }
}

fn follow_pattern<'a>(opt_ins: &mut OptIns<'a>, keys: &AnnotationKeys, pattern: &'a str) {
    // Most items are plain names, which need no regular expression. A dot makes an item a pattern.
    if is_dns_subdomain(pattern) && !pattern.contains('.') {
        return opt_ins.follow_named(keys.reload, keys.kind, pattern, Coverage::FOR_RELOADER);
    }
    if let Some(pattern) = compile(opt_ins, keys.reload, pattern) {
        opt_ins.note_explicit_request(keys.reload, keys.kind);
        let reference = UnboundReference::new(keys.kind, NameMatch::Pattern(pattern));
        opt_ins.patterns.push(UnboundReference { listed_in: Some(keys.reload), ..reference });
    }
}

/// Returns `None`, and notes why, if the pattern is invalid or past a limit.
fn compile(opt_ins: &mut OptIns<'_>, annotation: &str, text: &str) -> Option<Arc<Pattern>> {
    // Invalid patterns count toward the limit too, because finding that one is invalid takes time.
    opt_ins.pattern_count += 1;
    if opt_ins.pattern_count == MAX_PATTERNS + 1 {
        opt_ins.problems.push(Problem::limit(format!("patterns past the limit of {MAX_PATTERNS} are ignored")));
    }
    if opt_ins.pattern_count > MAX_PATTERNS {
        return None;
    }
    if text.len() > MAX_PATTERN_BYTES {
        opt_ins.reject(annotation, text, &format!("is longer than the limit of {MAX_PATTERN_BYTES} bytes"));
        return None;
    }
    let pattern = opt_ins.namespace_patterns.get_or_compile(text);
    opt_ins.lacks_room |= pattern.is_none();
    opt_ins.compiled.extend(pattern.clone());
    pattern
        .filter(|pattern| pattern.invalid().inspect(|why| opt_ins.reject(annotation, text, &why.to_string())).is_none())
}
