//! The kinds of fault, and which of them meet in a round.

use std::time::Duration;

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    LostReplies,
    RivalStatusWriter,
    ExpiredWatch,
    Storm429,
    Storm500,
    HostileTenant,
    Sigkill,
    FrozenLeader,
    ApiServerRestart,
    EtcdRestart,
    SilentWatch,
    RemoteAway,
}

use Trouble::{
    ApiServerRestart, EtcdRestart, ExpiredWatch, FrozenLeader, HostileTenant, LostReplies, RemoteAway,
    RivalStatusWriter, Sigkill, SilentWatch, Storm429, Storm500,
};

/// Faults that overlap.
pub struct Round {
    /// They begin one after the other, and then hold together.
    pub minor: Vec<Trouble>,
    /// It strikes while bumper struggles with those. Each takes bumper many seconds, so there are fewer.
    pub major: Option<Trouble>,
    /// How long a server stays away, or without a major fault, how much longer the minor ones hold.
    pub length: Duration,
}

impl Round {
    /// Three minor faults. A storm comes last, as it would keep the others from hitting.
    pub fn random(rng: &mut Rng, major: Option<Trouble>) -> Self {
        let mut minor =
            vec![LostReplies, RivalStatusWriter, ExpiredWatch, if rng.bool() { Storm429 } else { Storm500 }];
        minor.remove(rng.usize(..3));
        Self { minor, major, length: Duration::from_millis(major.map_or(0, |_| rng.u64(..3000))) }
    }

    /// How long the recovery may take.
    pub fn limit(&self) -> Duration {
        Duration::from_secs(if self.major == Some(SilentWatch) { 60 } else { 30 })
    }

    pub fn troubles(&self) -> impl Iterator<Item = Trouble> {
        self.minor.iter().copied().chain(self.major)
    }
}

/// Each kind at least once.
pub fn short(rng: &mut Rng) -> Vec<Round> {
    let majors = [Sigkill, FrozenLeader, ApiServerRestart, EtcdRestart, SilentWatch, RemoteAway];
    let mut rounds: Vec<_> = majors.map(|major| Round::random(rng, Some(major))).into();
    for minor in [vec![LostReplies, RivalStatusWriter, Storm429], vec![ExpiredWatch, Storm500]] {
        rounds.push(Round { minor, major: None, length: Duration::ZERO });
    }
    rounds.push(Round { minor: vec![HostileTenant], major: None, length: Duration::from_secs(2) });
    rng.shuffle(&mut rounds);
    rounds
}

pub fn full(rng: &mut Rng) -> Vec<Round> {
    let mut rounds = short(rng);
    let majors = [Sigkill, Sigkill, FrozenLeader, ApiServerRestart, SilentWatch];
    rounds.extend(majors.map(Some).into_iter().chain([None; 13]).map(|major| Round::random(rng, major)));
    // A replica that starts, or lists again, meets all that the tenant has written at once.
    for major in [Sigkill, ApiServerRestart] {
        rounds.push(Round { minor: vec![HostileTenant, ExpiredWatch], ..Round::random(rng, Some(major)) });
    }
    // Long enough for the Lease to run out, and for the backoffs to grow.
    let long = [(Some(ApiServerRestart), 30), (Some(EtcdRestart), 15), (Some(RemoteAway), 30), (None, 20), (None, 20)];
    rounds.extend(
        long.map(|(major, seconds)| Round { length: Duration::from_secs(seconds), ..Round::random(rng, major) }),
    );
    rng.shuffle(&mut rounds);
    rounds
}
