//! Reads the annotations of Stakater Reloader. As with Reloader, a change to any key of a followed source restarts
//! the pods, even if they do not use that key.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Coverage, OptIns, items};
use crate::{
    base::{
        duration,
        names::{clip, is_dns_subdomain},
        object::{SourceKind, Strings, elements},
        well_known::{
            RELOADER_AUTO, RELOADER_CONFIGMAP_AUTO, RELOADER_CONFIGMAP_RELOAD, RELOADER_EXCLUDE_CONFIGMAPS,
            RELOADER_EXCLUDE_PROVIDER_CLASSES, RELOADER_EXCLUDE_SECRETS, RELOADER_PAUSE_PERIOD, RELOADER_SEARCH,
            RELOADER_SECRET_AUTO, RELOADER_SECRET_RELOAD,
        },
    },
    bump::model::{
        annotation::exact_flag,
        pattern::MAX_PATTERN_BYTES,
        problem::{MAX_PROBLEMS, Problem},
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
    let mut has_auto = false;
    for keys in &BY_KIND {
        opt_ins.excluded_for_reloader.extend(items(own, keys.exclude).map(|name| (keys.kind, name)));
        has_auto |= read_kind(opt_ins, keys, if has_own(keys) { own } else { template });
    }
    // An annotation that both kinds share has been read twice.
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
    if has_auto {
        warn_of_csi_volumes(opt_ins, own, pod_template);
    }
    match own.get(RELOADER_PAUSE_PERIOD).map(duration::parse) {
        Some(Ok(period)) => opt_ins.period = Some(period),
        Some(Err(why)) => opt_ins.problems.push(Problem::invalid(format!("{RELOADER_PAUSE_PERIOD} is ignored: {why}"))),
        None => {}
    }
}

/// Reads the opt-ins for one kind of source. Returns whether the `auto` for all kinds is true.
fn read_kind<'a>(opt_ins: &mut OptIns<'a>, keys: &AnnotationKeys, annotations: Strings<'a>) -> bool {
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
    auto == Some(true)
}

/// Reloader's `auto` can also follow what the secrets-store CSI driver mounts, which bumper never sees.
fn warn_of_csi_volumes(opt_ins: &mut OptIns<'_>, own: Strings<'_>, pod_template: &Value) {
    let excluded: BTreeSet<_> = items(own, RELOADER_EXCLUDE_PROVIDER_CLASSES).map(Some).collect();
    let unfollowed = elements(&pod_template["spec"]["volumes"]).filter(|volume| {
        let class = volume["csi"]["volumeAttributes"]["secretProviderClass"].as_str();
        volume["csi"]["driver"] == "secrets-store.csi.k8s.io" && !excluded.contains(&class)
    });
    for volume in unfollowed.take(MAX_PROBLEMS / 2) {
        let name = clip(volume["name"].as_str().unwrap_or_default(), 63);
        opt_ins.problems.push(Problem::invalid(format!(
            "{RELOADER_AUTO}: the secrets-store CSI volume `{name}` is not followed; have its SecretProviderClass sync a Secret and \
             follow that, and list the class in {RELOADER_EXCLUDE_PROVIDER_CLASSES} to end this Warning"
        )));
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
    let reference = UnboundReference::new(keys.kind, NameMatch::Pattern(pattern));
    opt_ins.patterns.push(UnboundReference { listed_in: Some(keys.reload), ..reference });
}
