//! A rule's `rollout`, which spreads each change in steps, and its `window`.

use std::{borrow::Cow, fmt, sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::Value;

use super::{check::Check, condition::Condition};
use crate::base::{
    duration::{self, DurationSpec},
    names::clip,
    object::Strings,
    well_known::{SOAK, STEPS},
    window::Windows,
};

const MAX_STEPS: usize = 20;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RolloutRule {
    steps: Steps,
    soak: DurationSpec,
    /// How many failures are tolerated after the first step.
    pub max_failures: usize,
    /// Whether pods read revisions of their ConfigMaps, so that a bump which fails can be rolled back.
    pub pin: bool,
    /// The dependents that meet all of these go before the others.
    first: Vec<Condition>,
    pub checks: Vec<Check>,
    /// The rule's steps, if a source's have replaced them. They still limit how far a change gets without approval.
    #[serde(skip)]
    replaced: Option<Steps>,
}

/// What a source's annotations put in place of its rules' `steps` and `soak`.
#[derive(Debug, PartialEq)]
pub struct OwnPace {
    steps: Option<Steps>,
    soak: Option<Duration>,
    /// Says why an annotation is ignored.
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Vec<Item>")]
struct Steps {
    /// The last is always 100%.
    sizes: Vec<Step>,
    /// The numbers of the steps that have `approve` before them, in order.
    approvals: Vec<usize>,
}

/// An item of `steps`, as users write it.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
enum Item {
    Step(Step),
    Approve,
}

/// How many dependents may have the change so far.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Count(usize),
    Percent(usize),
}

impl Default for RolloutRule {
    fn default() -> Self {
        let steps = Steps { sizes: vec![Step::Count(1), Step::Percent(25), Step::Percent(100)], approvals: Vec::new() };
        Self {
            steps,
            soak: DurationSpec(Duration::from_secs(30)),
            max_failures: 0,
            pin: false,
            first: Vec::new(),
            checks: Vec::new(),
            replaced: None,
        }
    }
}

impl OwnPace {
    /// Returns `None` if the source has neither annotation.
    pub fn read(annotations: Strings<'_>) -> Option<Self> {
        let read_steps = |text: &str| {
            let items = text.split(',').take(MAX_STEPS + 1).map(|item| Item::try_from(Value::from(item)));
            items.collect::<Result<Vec<_>, _>>().and_then(Steps::try_from)
        };
        let (steps, soak) = (annotations.get(STEPS).map(read_steps), annotations.get(SOAK).map(duration::parse));
        let errors = [(STEPS, steps.clone().and_then(Result::err)), (SOAK, soak.clone().and_then(Result::err))];
        let errors = errors
            .into_iter()
            .filter_map(|(key, why)| Some(format!("{key} is ignored, and the rule's applies: {}", why?)));
        (steps.is_some() || soak.is_some()).then(|| Self {
            errors: errors.collect(),
            steps: steps.and_then(Result::ok),
            soak: soak.and_then(Result::ok),
        })
    }
}

impl RolloutRule {
    /// The rule as it applies to a source. Each of its `approve`s stays before the step of the same number.
    pub fn at_pace(&self, pace: Option<&OwnPace>) -> Cow<'_, Self> {
        let Some(pace) = pace else { return Cow::Borrowed(self) };
        let mut rule = self.clone();
        if let Some(soak) = pace.soak.filter(|_| !self.refuses_soak_of(pace)) {
            rule.soak = DurationSpec(soak);
        }
        if let Some(mut steps) = pace.steps.clone() {
            steps.approvals.extend(self.approvals());
            steps.approvals.sort_unstable();
            steps.approvals.dedup();
            let needed = steps.approvals.last().copied().unwrap_or_default().max(steps.sizes.len());
            steps.sizes.resize(needed, Step::Percent(100));
            rule.replaced = Some(std::mem::replace(&mut rule.steps, steps));
        }
        Cow::Owned(rule)
    }

    /// Checks need their soak, as Prometheus must scrape the new pods several times.
    pub fn refuses_soak_of(&self, pace: &OwnPace) -> bool {
        !self.checks.is_empty() && pace.soak.is_some_and(|soak| soak < self.soak())
    }

    /// How long a step must stay healthy before the next begins.
    pub fn soak(&self) -> Duration {
        self.soak.0
    }

    /// Steps are numbered from 1.
    pub fn last_step(&self) -> usize {
        self.steps.sizes.len()
    }

    /// The numbers of the steps that have `approve` before them, in order.
    pub fn approvals(&self) -> &[usize] {
        &self.steps.approvals
    }

    pub fn without_approvals(&self) -> Self {
        Self { steps: Steps { approvals: Vec::new(), ..self.steps.clone() }, ..self.clone() }
    }

    pub fn puts_first(&self, dependent: &Value) -> bool {
        !self.first.is_empty() && self.first.iter().all(|condition| condition.holds(dependent))
    }

    /// How many dependents may have a change by the end of this step, if it concerns this many in all.
    pub fn places(&self, step: usize, concerned: usize) -> usize {
        let before_approval = self.replaced.iter().flat_map(|rules| {
            rules.approvals.iter().filter(|barred| **barred > step).map(|barred| rules.places(barred - 1, concerned))
        });
        before_approval.fold(self.steps.places(step, concerned), usize::min)
    }
}

impl Steps {
    fn places(&self, step: usize, concerned: usize) -> usize {
        let places = self.sizes.iter().take(step).map(|step| match *step {
            Step::Count(count) => count,
            Step::Percent(100) => usize::MAX,
            Step::Percent(percent) => concerned.saturating_mul(percent).div_ceil(100),
        });
        places.max().unwrap_or_default().max(1)
    }
}

impl TryFrom<Vec<Item>> for Steps {
    type Error = String;

    fn try_from(items: Vec<Item>) -> Result<Self, String> {
        if items.is_empty() || items.len() > MAX_STEPS {
            return Err(format!("`steps` takes 1 to {MAX_STEPS} steps, like [1, 25%, 100%]"));
        }
        let (mut steps, mut approvals) = (Vec::new(), Vec::new());
        for item in items {
            match item {
                Item::Step(step) => steps.push(step),
                Item::Approve
                    if steps.last() == Some(&Step::Percent(100)) || approvals.contains(&(steps.len() + 1)) =>
                {
                    return Err(
                        "`approve` must stand before a step, so it can follow neither 100% nor another `approve`"
                            .into(),
                    );
                }
                Item::Approve => approvals.push(steps.len() + 1),
            }
        }
        for (position, earlier) in steps.iter().enumerate() {
            if let Some(later) = steps[position + 1..].iter().find(|later| later.adds_nothing_to(*earlier)) {
                return Err(format!("the step {later} adds nothing to {earlier}; each is the total so far"));
            }
        }
        if steps.last() != Some(&Step::Percent(100)) {
            steps.push(Step::Percent(100));
        }
        Ok(Self { sizes: steps, approvals })
    }
}

impl Step {
    fn adds_nothing_to(self, earlier: Self) -> bool {
        match (earlier, self) {
            (Self::Count(earlier), Self::Count(later)) | (Self::Percent(earlier), Self::Percent(later)) => {
                later <= earlier
            }
            _ => earlier == Self::Percent(100),
        }
    }
}

impl TryFrom<Value> for Item {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
        let step = match text.strip_suffix('%') {
            None if text == "approve" => return Ok(Self::Approve),
            Some(percent) => percent.parse().ok().filter(|it| (1..=100).contains(it)).map(Step::Percent),
            None => text.parse().ok().filter(|count| *count > 0).map(Step::Count),
        };
        step.map(Self::Step).ok_or_else(|| {
            format!("`{}` is not a step: give a number from 1 up, 1% to 100%, or approve", clip(&text, 40))
        })
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

/// A rule's `window`, which is one window or a list of them.
#[derive(Deserialize)]
#[serde(try_from = "OneOrMore")]
pub struct WindowSpec(pub Arc<Windows>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a window like `Mon-Fri 22:00-04:00 Europe/Berlin`, or a list of them")]
enum OneOrMore {
    One(String),
    More(Vec<String>),
}

impl TryFrom<OneOrMore> for WindowSpec {
    type Error = String;

    fn try_from(spec: OneOrMore) -> Result<Self, String> {
        let text = match spec {
            OneOrMore::One(text) => text,
            OneOrMore::More(texts) => texts.join(";"),
        };
        Ok(Self(Arc::new(text.parse()?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(steps: &str, concerned: usize) -> Result<Vec<usize>, String> {
        let rule: RolloutRule = serde_saphyr::from_str(&format!("steps: {steps}")).map_err(|it| it.to_string())?;
        Ok((1..=rule.last_step()).map(|step| rule.places(step, concerned).min(concerned)).collect())
    }

    #[test]
    fn percentages_round_up_and_the_last_step_is_everyone() {
        assert_eq!(places("[1, 25%, 100%]", 500), Ok(vec![1, 125, 500]));
        assert_eq!(places("[1, 25%, 100%]", 5), Ok(vec![1, 2, 5]));
        assert_eq!(places("['3', 10%]", 10), Ok(vec![3, 3, 10]));
    }

    #[test]
    fn a_sources_steps_replace_the_rules_but_reach_no_further_without_approval() {
        for (rules, own, expected, approvals) in [
            ("[1, 25%]", "2, 100%", vec![2, 20], vec![]),
            ("[1, 25%]", "soon", vec![1, 5, 20], vec![]),
            ("[1, approve]", "100%", vec![1, 20], vec![2]),
            ("[1, 25%, approve]", "100%", vec![5, 5, 20], vec![3]),
            ("[25%, approve]", "1, 10, approve", vec![1, 10, 20], vec![2, 3]),
        ] {
            let rule: RolloutRule = serde_saphyr::from_str(&format!("steps: {rules}")).unwrap();
            let pace = OwnPace::read(Strings(&serde_json::json!({STEPS: own})));
            let rule = rule.at_pace(pace.as_ref());
            let places: Vec<_> = (1..=rule.last_step()).map(|step| rule.places(step, 20).min(20)).collect();
            assert_eq!((places, rule.approvals().to_vec()), (expected, approvals), "{rules} with {own}");
        }
    }

    #[test]
    fn a_step_that_makes_no_sense_is_refused() {
        for (steps, complaint) in [
            ("[]", "1 to 20 steps"),
            ("[1, approve, approve]", "must stand before a step"),
            ("[100%, approve]", "must stand before a step"),
            ("[0]", "`0` is not a step"),
            ("[101%]", "`101%` is not a step"),
            ("[0.5]", "`0.5` is not a step"),
            ("[5, 10%, 5]", "the step 5 adds nothing to 5"),
            ("[100%, 7]", "the step 7 adds nothing to 100%"),
        ] {
            assert!(places(steps, 10).unwrap_err().contains(complaint), "{steps}");
        }
    }
}
