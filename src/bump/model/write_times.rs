//! When an object was created and last written, as its metadata shows.
//!
//! These times order a source's edit and a dependent's creation when bumper saw neither happen. They come from the API
//! server's clock, in whole seconds.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    base::object::{FIELD_MANAGER, Object, Version, elements},
    rule::Content,
};

/// Seconds since the Unix epoch. A time that is not known is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Timestamp", into = "Timestamp")]
pub struct Second(u32);

/// When a source changed, for comparing that with the start of a pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment {
    pub time: Second,
    /// The source's version, or 0 if that cannot be compared with those of other kinds.
    pub version: Version,
}

impl Second {
    pub const MAX: Self = Self(u32::MAX);

    pub fn of_creation(object: &Object) -> Self {
        Self::read(&object.0["metadata"]["creationTimestamp"])
    }

    /// When bumper last wrote to an object, if that was not after `now`. The object's owner can write any time there.
    pub fn of_bumpers_write(object: &Object, now: Self) -> Option<Self> {
        let writes = object.fields_managed_by(FIELD_MANAGER);
        writes.map(|write| Self::read(&write["time"])).filter(|time| *time <= now).max()
    }

    pub fn minus(self, seconds: u32) -> Self {
        Self(self.0.saturating_sub(seconds))
    }

    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_secs().try_into().unwrap_or(u32::MAX)))
    }

    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_secs(self.0.saturating_sub(earlier.0).into())
    }

    pub fn read(time: &Value) -> Self {
        time.as_str().and_then(|text| text.parse::<Timestamp>().ok()).map(Self::from).unwrap_or_default()
    }
}

impl From<Timestamp> for Second {
    fn from(time: Timestamp) -> Self {
        Self(time.as_second().try_into().unwrap_or_default())
    }
}

impl From<Second> for Timestamp {
    fn from(Second(seconds): Second) -> Self {
        Self::from_second(seconds.into()).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct WriteTimes {
    pub created: Second,
    /// The last write by a field manager that owns any of the data.
    pub data: Second,
    /// The last write by any field manager.
    pub any: Second,
}

impl WriteTimes {
    /// The last write that may have changed what this `content` covers. The removal of a key leaves no time.
    pub fn of_content(self, content: Content) -> Second {
        if content == Content::All { self.any } else { self.data }
    }

    pub fn of(source: &Object) -> Self {
        let created = Second::of_creation(source);
        let mut times = Self { created, data: created, any: created };
        for manager in elements(&source.0["metadata"]["managedFields"]) {
            let time = Second::read(&manager["time"]);
            times.any = times.any.max(time);
            // A server-side apply of a Secret owns `stringData` instead of `data`.
            if ["f:data", "f:binaryData", "f:stringData"].iter().any(|field| manager["fieldsV1"].get(field).is_some()) {
                times.data = times.data.max(time);
            }
        }
        times
    }
}
