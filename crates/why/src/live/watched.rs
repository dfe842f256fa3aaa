//! An object as a watch keeps it.

use std::sync::{Arc, OnceLock};

use coracle_model::Meta;
use coracle_model::pod::Pod;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::object::view;
use crate::trimmed::Trimmed;

pub(super) struct Watched {
    pub metadata: Meta,
    pub value: Arc<Value>,
    as_pod: OnceLock<Option<Arc<Pod>>>,
}

coracle_client::view!(Watched);

impl Watched {
    /// As the scheduler sees it.
    pub fn as_pod(&self) -> Option<Arc<Pod>> {
        self.as_pod.get_or_init(|| view(&self.value)).clone()
    }
}

impl<'de> Deserialize<'de> for Watched {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let value = Trimmed::deserialize(input)?.into_value();
        let metadata = Meta::deserialize(&value["metadata"]).map_err(D::Error::custom)?;
        Ok(Self { metadata, value: Arc::new(value), as_pod: OnceLock::new() })
    }
}
