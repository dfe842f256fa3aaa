//! What the loops that run pods from a template share.

pub mod family;
pub mod history;
pub mod pods;
pub mod template;

use coracle_client::View;
use coracle_model::{IntOrString, LabelSelector, Labels, Selector, Str};
use serde::Deserialize;

/// An object that manages those that its selector matches.
pub trait Workload: View {
    fn selector(&self) -> &Selector;
}

/// Implements [`View`] and [`Workload`] for a struct with `metadata` and `spec.selector`.
macro_rules! workload {
    ($view:ty) => {
        coracle_client::view!($view);

        impl $crate::workload::Workload for $view {
            fn selector(&self) -> &coracle_model::Selector {
                &self.spec.selector.parsed
            }
        }
    };
}
pub(crate) use workload;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "WrittenSelector")]
pub struct PodSelector {
    pub written: LabelSelector,
    pub parsed: Selector,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum WrittenSelector {
    /// A ReplicationController's.
    Plain(Labels),
    Full(LabelSelector),
}

impl From<WrittenSelector> for PodSelector {
    fn from(selector: WrittenSelector) -> Self {
        let written = match selector {
            WrittenSelector::Plain(match_labels) => LabelSelector { match_labels, ..LabelSelector::default() },
            WrittenSelector::Full(written) => written,
        };
        Self { parsed: written.clone().into(), written }
    }
}

/// The fields that the update strategies of all kinds draw from.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    #[serde(rename = "type")]
    pub kind: Str,
    pub rolling_update: RollingUpdate,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollingUpdate {
    pub max_surge: IntOrString,
    pub max_unavailable: IntOrString,
    pub partition: i64,
}

/// A number of objects, as status fields hold it.
pub fn count<T>(items: impl IntoIterator<Item = T>) -> i32 {
    items.into_iter().count().try_into().unwrap_or(i32::MAX)
}

/// A field that may be negative, as a number of objects.
pub fn amount(field: i32) -> usize {
    field.try_into().unwrap_or_default()
}
