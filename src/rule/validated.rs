//! The names that a config contains. Each is checked while it is deserialized, so that an error points at the name's
//! own line.

use serde::{Deserialize, Deserializer, de::Error};

use crate::base::names::{clip, is_data_key, is_dns_label, is_dns_subdomain, is_key, is_label_value};

/// Defines a string type for each `Type: is_valid, "what a valid one is";`.
macro_rules! validated_strings {
    ($($name:ident: $is_valid:expr, $what:literal;)*) => {$(
        pub struct $name(pub String);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                checked(String::deserialize(deserializer)?, $is_valid, $what).map(Self).map_err(D::Error::custom)
            }
        }
    )*};
}

validated_strings! {
    RuleName: is_dns_label, "a DNS label: up to 63 of a-z, 0-9 and `-`";
    ClusterName: |name| !name.is_empty() && is_label_value(name), "a cluster's name: up to 63 letters and digits, with `-`, `_` or `.` between them";
    Namespace: is_dns_label, "the name of a namespace";
    SourceName: is_dns_subdomain, "the name of a source; a path goes in `names`";
    DataKey: is_data_key, "the name of a key: up to 253 letters, digits, `-`, `_` and `.`";
    ApiVersion: is_api_version, "an apiVersion, like `apps/v1`";
    KindName: |kind| is_dns_label(&kind.to_lowercase()), "a kind, like `Deployment`";
    Plural: is_dns_label, "a plural, like `deployments`";
    CounterKey: |key| is_key(key) && !key.starts_with(super::RECORD_PREFIX), "an annotation key outside seen.bumper.dev";
}

fn checked(text: String, is_valid: fn(&str) -> bool, what: &str) -> Result<String, String> {
    // The text is escaped in the message, because the fault may be an invisible character.
    if is_valid(&text) {
        Ok(text)
    } else {
        Err(format!("`{}` is not {what}", clip(&text.escape_debug().to_string(), 120)))
    }
}

fn is_api_version(text: &str) -> bool {
    text.split_once('/').map_or(text == "v1", |(group, version)| is_dns_subdomain(group) && is_dns_label(version))
}
