//! Reads the annotations of Stakater Reloader. As with Reloader, a change to any key of a followed source restarts
//! the pods, even if they do not use that key.

use super::{Coverage, OptIns, items};
use crate::{
    base::{
        duration,
        names::is_dns_subdomain,
        object::{SourceKind, Strings},
    },
    bump::model::{
        pattern::MAX_PATTERN_BYTES,
        problem::Problem,
        reference::{NameMatch, UnboundReference},
    },
};

pub const AUTO: &str = "reloader.stakater.com/auto";
const SEARCH: &str = "reloader.stakater.com/search";
const PAUSE: &str = "deployment.reloader.stakater.com/pause-period";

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
        auto: "configmap.reloader.stakater.com/auto",
        reload: "configmap.reloader.stakater.com/reload",
        exclude: "configmaps.exclude.reloader.stakater.com/reload",
    },
    AnnotationKeys {
        kind: SourceKind::Secret,
        auto: "secret.reloader.stakater.com/auto",
        reload: "secret.reloader.stakater.com/reload",
        exclude: "secrets.exclude.reloader.stakater.com/reload",
    },
];

/// The most patterns on one workload. `pattern` has the limits on each, and on those of a namespace.
const MAX_PATTERNS: usize = 32;

/// `own` holds the workload's annotations, and `template` those of its pod template. The template's opt-ins count
/// only if the workload has none.
pub fn read<'a>(opt_ins: &mut OptIns<'a>, own: Strings<'a>, template: Strings<'a>) {
    let mut opt_in_keys = BY_KIND.iter().flat_map(|keys| [keys.auto, keys.reload]).chain([AUTO, SEARCH]);
    let annotations = if opt_in_keys.any(|key| own.get(key).is_some()) { own } else { template };

    let auto = boolean(opt_ins, annotations, AUTO);
    for keys in &BY_KIND {
        let auto_for_kind = boolean(opt_ins, annotations, keys.auto);
        if auto_for_kind == Some(true) {
            opt_ins.note_explicit_request(keys.auto, keys.kind);
        }
        if auto == Some(true) || auto_for_kind == Some(true) {
            opt_ins.follow_used(|usage| (usage.kind == keys.kind).then_some(Coverage::WHOLE));
        }
        opt_ins.opted_out |= auto == Some(false) || auto_for_kind == Some(false);
        for pattern in items(annotations, keys.reload) {
            follow_pattern(opt_ins, keys, pattern);
        }
        let excluded = items(own, keys.exclude).chain(items(annotations, keys.exclude));
        opt_ins.excluded.extend(excluded.map(|name| (keys.kind, name)));
    }
    if annotations.is_true(SEARCH) {
        opt_ins.follow_used(|_| Some(Coverage { needs_match: true, ..Coverage::WHOLE }));
    }

    match own.get(PAUSE).map(duration::parse) {
        Some(Ok(period)) => opt_ins.period = Some(period),
        Some(Err(why)) => opt_ins.problems.push(Problem::invalid(format!("{PAUSE} is ignored: {why}"))),
        None => {}
    }
    for (key, _) in own.iter().chain(template.iter()).filter(|(key, _)| is_unsupported(key)) {
        opt_ins.problems.push(Problem::invalid(format!("{key} is ignored, as bumper does not support it")));
    }
}

fn is_unsupported(key: &str) -> bool {
    key == "reloader.stakater.com/rollout-strategy"
        || (key.starts_with("secretproviderclass") && key.contains(".reloader.stakater.com/"))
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
        return opt_ins.follow_named(keys.reload, keys.kind, pattern);
    }
    // Invalid patterns count toward the limit too, because finding that one is invalid takes time.
    opt_ins.pattern_count += 1;
    if opt_ins.pattern_count == MAX_PATTERNS + 1 {
        opt_ins.problems.push(Problem::limit(format!("patterns past the limit of {MAX_PATTERNS} are ignored")));
    } else if opt_ins.pattern_count <= MAX_PATTERNS {
        add_pattern(opt_ins, keys, pattern);
    }
}

fn add_pattern(opt_ins: &mut OptIns<'_>, keys: &AnnotationKeys, text: &str) {
    if text.len() > MAX_PATTERN_BYTES {
        return opt_ins.reject(keys.reload, text, &format!("is longer than the limit of {MAX_PATTERN_BYTES} bytes"));
    }
    let Some(pattern) = opt_ins.namespace_patterns.get_or_compile(text) else {
        opt_ins.lacks_room = true;
        return;
    };
    opt_ins.compiled.push(pattern.clone());
    if let Some(why) = pattern.invalid() {
        return opt_ins.reject(keys.reload, text, &why.to_string());
    }
    opt_ins.note_explicit_request(keys.reload, keys.kind);
    opt_ins.patterns.push(UnboundReference::new(keys.kind, NameMatch::Pattern(pattern)));
}
