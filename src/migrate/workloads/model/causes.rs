//! Finds out why only one side follows a source.

use super::{
    Comparison,
    bumper::Bumper,
    difference::{Difference, Reason},
    following::{Cause, Old, OldSources, Tool},
    reloader::pattern_difference,
    workload::{Workload, WorkloadKind},
};
use crate::{
    base::{copy_link::SourceKey, names::clip, object::Object},
    bump::model::{problem::Problem, source::MuteAnnotations, workload::template},
};

pub fn starts_jobs(kind: WorkloadKind) -> Difference {
    if kind == WorkloadKind::CronJob {
        let detail = "Reloader starts a Job at each change; with bumper, the change waits for the next scheduled run";
        Difference::new(Reason::StartsJobs, detail)
    } else {
        Difference::new(
            Reason::StartsJobs,
            "Reloader deletes the Job and runs it again at each change; bumper never does",
        )
    }
}

/// Explains a source that the old tool follows, and bumper would not. Of several causes, it gives the one that must be
/// mended first.
pub fn of_loss(comparison: &Comparison<'_>, bumper: &Bumper<'_>, source: &SourceKey, old: &Old) -> Difference {
    let (tool, workload) = (old.tool, bumper.workload);
    let needs_annotations = old.cause != Cause::AutoReloadAll;
    if let Some(difference) = if needs_annotations { bumper.why_not_read(tool) } else { bumper.why_not_applicable() } {
        return difference;
    }
    if !comparison.watch_plan.config.follows(source.kind) {
        let detail = format!("{tool} follows Secrets, and the config does not");
        return Difference::new(Reason::SecretsOff, detail).remedy("set `secrets: true` in the config");
    }
    if *source.namespace != *workload.object.namespace() {
        let detail = "Wave follows a source in another namespace, which an annotation cannot make bumper do";
        let remedy = "name it in a rule's `sources` with its `namespace`, or copy it into this namespace";
        return Difference::new(Reason::OtherNamespace, detail).remedy(remedy);
    }
    let has_auto = bumper.dependents().any(|(rule, _)| rule.workload.as_ref().is_some_and(|it| it.auto));
    match &old.cause {
        Cause::Pattern(in_bumper) => return pattern_difference(in_bumper),
        Cause::AutoReloadAll if !has_auto => {
            let detail = "Reloader follows it because of --auto-reload-all";
            return Difference::new(Reason::AutoReloadAll, detail).remedy("set `auto: true` in the rule");
        }
        Cause::AutoReloadAll | Cause::Annotation => {}
    }
    let renamed = renamed_annotation(comparison, workload, source).filter(|_| tool == Tool::Reloader);
    renamed.unwrap_or_else(|| {
        let why = why_left_out(comparison, bumper, source);
        Difference::new(Reason::NotFollowed, format!("{tool} follows it, and bumper does not: {why}"))
    })
}

fn renamed_annotation(comparison: &Comparison<'_>, workload: Workload<'_>, source: &SourceKey) -> Option<Difference> {
    let mut places = vec![workload.object.annotations(), workload.template_annotations()];
    places.extend(comparison.sources.get(source).map(Object::annotations));
    let mut renamed = comparison.reloader.renamed.iter();
    let (usual, key) = renamed.find(|(_, key)| places.iter().any(|annotations| annotations.get(key).is_some()))?;
    let detail = format!("Reloader was told to read the annotation {}, which bumper does not know", clip(key, 120));
    Some(Difference::new(Reason::RenamedAnnotation, detail).remedy(format!("add {usual} with the same value")))
}

fn why_left_out(comparison: &Comparison<'_>, bumper: &Bumper<'_>, source: &SourceKey) -> String {
    if comparison.sources.get(source).is_some_and(|source| MuteAnnotations::of(source).ignore) {
        return "the source has bumper.dev/ignore".into();
    }
    let mut dependents = bumper.dependents().map(|(_, dependent)| dependent);
    if dependents.any(|dependent| dependent.no_room.is_none() && dependent.is_incomplete()) {
        return Problem::too_many_sources().note;
    }
    let problems = bumper.dependents().flat_map(|(_, dependent)| &dependent.problems);
    let warnings: Vec<_> = problems.map(|problem| &*problem.note).collect();
    let usual = "an exclusion, an `auto` that is false, or the rule's `sourceKinds` or `sourceSelector` leaves it out";
    if warnings.is_empty() { usual.into() } else { format!("{usual}, or this does: {}", warnings.join("; ")) }
}

/// Explains a source that bumper would follow, and neither of the old tools does.
pub fn of_gain(workload: Workload<'_>, source: &SourceKey, old: &OldSources) -> Difference {
    let usages = template::usages(workload.template());
    let is_used = usages.iter().any(|usage| usage.kind == source.kind && *usage.name == *source.name);
    let detail = match old.values().next().map(|old| old.tool) {
        None => "bumper would restart it for a change that neither Reloader nor Wave acts on".into(),
        Some(Tool::Wave) if is_used => "bumper follows the variables of init containers too, and Wave does not".into(),
        Some(tool) => format!("bumper would restart it for a change that {tool} does not act on"),
    };
    Difference::new(Reason::NewlyFollowed, detail).remedy("if that is unwanted, list the source in bumper.dev/exclude")
}
