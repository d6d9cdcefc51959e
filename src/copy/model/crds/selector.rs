//! A label selector. It has the shape of Kubernetes' own, with limits that let the API server check it at admission.

use std::collections::BTreeMap;

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::{LABEL_KEY, LABEL_VALUE, label_map, valid_label_keys};
use crate::base::selector::{Selector, Test};

#[derive(Clone, Debug, Default, Deserialize, Serialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabelSelector {
    #[schemars(transform = label_map)]
    #[x_kube(validation = valid_label_keys())]
    match_labels: Option<BTreeMap<String, String>>,

    #[schemars(length(max = 64))]
    match_expressions: Option<Vec<Requirement>>,
}

#[derive(Clone, Debug, Deserialize, Serialize, KubeSchema)]
#[x_kube(validation = Rule::new("(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)")
    .message("In and NotIn need values, and Exists and DoesNotExist take none"))]
struct Requirement {
    #[schemars(length(max = 317), pattern(LABEL_KEY))]
    key: String,

    operator: Operator,

    #[schemars(length(max = 256), inner(length(max = 63), pattern(LABEL_VALUE)))]
    values: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelSelector {
    pub fn parse(self) -> Result<Selector, String> {
        let mut selector = Selector::default();
        for (key, value) in self.match_labels.into_iter().flatten() {
            selector.require(&key, Test::In([value].into()))?;
        }
        for requirement in self.match_expressions.into_iter().flatten() {
            let values = requirement.values.into_iter().flatten().collect();
            let test = match requirement.operator {
                Operator::In => Test::In(values),
                Operator::NotIn => Test::NotIn(values),
                Operator::Exists => Test::Exists,
                Operator::DoesNotExist => Test::Absent,
            };
            selector.require(&requirement.key, test)?;
        }
        Ok(selector)
    }
}
