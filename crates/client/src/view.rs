//! What a cache holds of each object.

use coracle_model::Meta;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// The few fields of an object that a loop reads. Declare one with [`view!`](crate::view!).
pub trait View: DeserializeOwned + Send + Sync + 'static {
    fn meta(&self) -> &Meta;

    /// Not a provided method, of which each crate that reads the view would compile a copy.
    fn from_json(json: &[u8]) -> serde_json::Result<Self>;
}

/// Implements [`View`] for structs with a `metadata: Meta` field.
#[macro_export]
macro_rules! view {
    ($($view:ty),+) => {
        $(impl $crate::View for $view {
            fn meta(&self) -> &::coracle_model::Meta {
                &self.metadata
            }

            fn from_json(json: &[u8]) -> ::serde_json::Result<Self> {
                ::serde_json::from_slice(json)
            }
        })+
    };
}

/// A view of any kind.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct MetaOnly {
    pub metadata: Meta,
}

view!(MetaOnly);
view!(coracle_model::node::Node, coracle_model::pod::Pod);
view!(coracle_model::storage::StorageClass, coracle_model::storage::Volume, coracle_model::storage::VolumeClaim);
view!(coracle_model::service::Service, coracle_model::service::EndpointSlice);
view!(coracle_model::network_policy::NetworkPolicy);

/// All of an object, for the kinds of which a cluster has few, and for a view to be made from.
#[derive(Clone, Debug)]
pub struct Whole {
    pub metadata: Meta,
    pub value: serde_json::Value,
}

impl<'de> Deserialize<'de> for Whole {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(input)?;
        Ok(Self { metadata: Meta::deserialize(&value["metadata"]).map_err(serde::de::Error::custom)?, value })
    }
}

view!(Whole);
