use super::*;
use crate::{
    base::news::Topic::{Bumped, Failed, Halted, Recovered},
    config::notify::Format,
    telemetry::notify::send::FailureKind::{Error, Gone, Refused, Throttled, Timeout},
};

const HOUR: Duration = Duration::from_hours(1);

struct Bed {
    outbox: Outbox,
    now: Instant,
}

impl Bed {
    fn new() -> Self {
        Self { outbox: Outbox::new(true), now: Instant::now() }
    }

    /// `about` names the incident, and its first letter is the namespace. The message's id is like `halted a1`.
    fn push(&mut self, topic: Topic, about: &str) -> bool {
        self.outbox.push(Message {
            id: format!("{} {about}", topic.name()),
            topic: Some(topic),
            incident: (topic != Bumped).then(|| Digest::of([about])),
            namespace: about[..1].into(),
            ..Message::test(Format::Slack, None)
        })
    }

    fn begin(&mut self) -> Option<Attempt> {
        self.outbox.begin_attempt(self.now)
    }

    fn end(&mut self, attempt: &Attempt, failure: Option<FailureKind>) {
        self.outbox.end_attempt(attempt, failure.map(|kind| Failure { cause: String::new(), kind }).as_ref(), self.now);
    }

    /// Lets this much time pass, during which the destination answers at once. Returns the id of each attempt.
    fn run(&mut self, span: Duration, mut answer: impl FnMut(&str) -> Option<FailureKind>) -> Vec<String> {
        let (end, mut ids) = (self.now + span, Vec::new());
        loop {
            while let Some(attempt) = self.begin() {
                self.end(&attempt, answer(&attempt.message.id));
                ids.push(attempt.message.id.clone());
            }
            let Some(due) = self.outbox.next_due(self.now).filter(|due| *due <= end) else { return ids };
            self.now = due;
        }
    }

    fn accept_all(&mut self) -> Vec<String> {
        let ids = self.run(HOUR, |_| None);
        assert!(self.outbox.is_empty());
        ids
    }
}

#[test]
fn halts_go_first_and_namespaces_take_turns() {
    let mut bed = Bed::new();
    for (topic, about) in [(Failed, "a1"), (Failed, "a2"), (Failed, "a3"), (Failed, "b1"), (Failed, "b2")] {
        bed.push(topic, about);
    }
    for about in ["c1", "c2", "d1"] {
        bed.push(Halted, about);
    }
    let ids = bed.accept_all();
    assert_eq!(ids[..3], ["halted c1", "halted d1", "halted c2"]);
    assert_eq!(ids[3..], ["failed a1", "failed b1", "failed a2", "failed b2", "failed a3"]);
}

#[test]
fn a_message_that_fails_holds_up_no_other_and_only_a_halt_is_tried_without_end() {
    for (topic, failure, attempts) in [
        (Failed, Refused, 1..2),
        (Failed, Error, 17..30),
        (Failed, Timeout, 17..30),
        (Halted, Gone, 1..2),
        (Halted, Refused, 61..62),
        (Halted, Error, 30..70),
    ] {
        let mut bed = Bed::new();
        bed.push(topic, "a1");
        bed.push(Bumped, "a2");
        let answer = |id: &str| id.ends_with("a1").then_some(failure);
        let mut ids = bed.run(Duration::from_secs(2), answer);
        assert!(ids.contains(&"bumped a2".into()), "{topic:?} {failure:?}");
        ids.extend(bed.run(HOUR, answer));
        assert!(attempts.contains(&(ids.len() - 1)), "{topic:?} {failure:?}: {}", ids.len());
    }
}

#[test]
fn a_halt_overtakes_what_hangs_but_the_attempts_in_flight_are_bounded() {
    let mut bed = Bed::new();
    bed.push(Bumped, "a1");
    bed.push(Bumped, "b1");
    assert!(bed.begin().is_some() && bed.begin().is_none());
    for about in ["a2", "a3", "b2", "c1", "d1"] {
        bed.push(Halted, about);
    }
    let begun: Vec<_> = std::iter::from_fn(|| bed.begin()).map(|it| it.message.id.clone()).collect();
    assert_eq!(begun, ["halted a2", "halted b2", "halted c1"]);
}

#[test]
fn a_halt_that_was_refused_takes_turns_like_any_other_message() {
    let mut bed = Bed::new();
    bed.push(Halted, "a1");
    bed.push(Halted, "a2");
    bed.run(Duration::ZERO, |_| Some(Refused));
    bed.push(Failed, "b1");
    bed.now += PAUSE_AFTER_REFUSAL;
    assert_eq!(bed.accept_all(), ["halted a1", "failed b1", "halted a2"]);
}

#[test]
fn a_throttle_pauses_every_message_and_a_halt_is_the_first_after_it() {
    let (mut bed, retry_after) = (Bed::new(), Duration::from_secs(30));
    bed.push(Failed, "a1");
    bed.run(Duration::ZERO, |_| Some(Throttled { retry_after }));
    bed.push(Halted, "b1");
    assert_eq!(bed.run(Duration::from_secs(29), |_| None), [""; 0]);
    assert_eq!(bed.accept_all(), ["halted b1", "failed a1"]);
}

#[test]
fn namespaces_take_turns_also_if_every_second_attempt_is_throttled() {
    let mut bed = Bed::new();
    for about in ["a1", "a2", "b1"] {
        bed.push(Failed, about);
    }
    let mut answers = [None, Some(Throttled { retry_after: Duration::ZERO })].into_iter().cycle();
    let ids = bed.run(HOUR, |_| answers.next().flatten());
    assert_eq!(ids, ["failed a1", "failed b1", "failed b1", "failed a2", "failed a2"]);
}

#[test]
fn a_destination_that_is_down_is_not_flooded() {
    let mut bed = Bed::new();
    (0..CAPACITY).for_each(|n| _ = bed.push(Failed, &format!("a{n}")));
    assert_eq!(bed.run(Duration::from_secs(10), |_| Some(Error)).len(), 21);
}

#[test]
fn a_halt_that_has_ended_is_not_tried_again_and_its_end_goes_only_to_who_may_have_heard() {
    let told = &["recovered a1"][..];
    for (answer, expected) in [(None, told), (Some(Timeout), told), (Some(Error), &[]), (Some(Refused), &[])] {
        for ends_in_flight in [false, true] {
            let mut bed = Bed::new();
            bed.push(Halted, "a1");
            let attempt = bed.begin().unwrap();
            if ends_in_flight {
                bed.push(Recovered, "a1");
                assert!(bed.begin().is_none());
                bed.end(&attempt, answer);
            } else {
                bed.end(&attempt, answer);
                bed.push(Recovered, "a1");
            }
            assert_eq!(bed.accept_all(), expected, "{answer:?} {ends_in_flight}");
            assert!(bed.outbox.heard.is_empty());
        }
    }
}

#[test]
fn a_destination_that_wants_no_recovery_gets_none_but_is_spared_a_halt_that_has_ended() {
    let mut bed = Bed { outbox: Outbox::new(false), ..Bed::new() };
    bed.push(Halted, "a1");
    bed.accept_all();
    bed.push(Halted, "a2");
    bed.push(Failed, "a3");
    for about in ["a1", "a2", "a3"] {
        bed.push(Recovered, about);
    }
    assert_eq!(bed.accept_all(), ["failed a3"]);
}

#[test]
fn a_recovery_follows_its_failure_and_is_lost_with_it() {
    for (failures, recoveries) in [(3, 1), (usize::MAX, 0)] {
        let (mut bed, mut answers) = (Bed::new(), std::iter::repeat_n(Error, failures));
        bed.push(Failed, "a1");
        bed.push(Recovered, "a1");
        let later: Vec<_> = bed.run(HOUR, |_| answers.next()).into_iter().skip_while(|id| id == "failed a1").collect();
        assert_eq!(later, ["recovered a1"].repeat(recoveries));
        assert!(bed.outbox.is_empty());
    }
}

#[test]
fn a_recovery_that_a_new_halt_has_overtaken_is_not_sent_but_the_next_one_is() {
    let mut bed = Bed::new();
    bed.push(Halted, "a1");
    bed.accept_all();
    bed.push(Recovered, "a1");
    bed.push(Halted, "a1");
    assert_eq!(bed.run(Duration::ZERO, |_| Some(Refused)), ["halted a1"]);
    bed.push(Recovered, "a1");
    assert_eq!(bed.accept_all(), ["recovered a1"]);
}

#[test]
fn a_flood_drops_its_own_oldest_messages_but_no_halt_and_none_of_another_namespace() {
    let mut bed = Bed::new();
    bed.push(Halted, "a0");
    bed.push(Bumped, "b1");
    let dropped = (2..1000).filter(|n| bed.push(Bumped, &format!("a{n}"))).count();
    let kept = bed.accept_all();
    assert_eq!((dropped, kept.len()), (1000 - CAPACITY, CAPACITY));
    assert_eq!(
        [&kept[0], &kept[1], &kept[2], &kept[CAPACITY - 1]],
        ["halted a0", "bumped b1", "bumped a746", "bumped a999"]
    );
}
