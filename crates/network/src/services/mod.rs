//! Makes Services answer: rules in the router, ports on the host, and addresses for load balancers.

mod flows;
mod health;
mod load_balancer;
mod plan;
mod proxy;
mod table;

use std::sync::Arc;

use coracle_client::{Cache, Context, Index};
use coracle_model::resource::ENDPOINT_SLICES;
use coracle_model::service::EndpointSlice;
use coracle_model::{ObjectKey, Str};

pub use load_balancer::assign_addresses;
pub use proxy::proxy;
pub use table::TABLE;

/// EndpointSlices by their Service.
#[derive(Clone)]
pub struct Slices {
    pub cache: Cache<EndpointSlice>,
    by_service: Index<EndpointSlice>,
}

impl Slices {
    pub fn new(context: &Context) -> Self {
        let cache = context.cache::<EndpointSlice>(ENDPOINT_SLICES);
        Self { by_service: cache.index(|slice| slice.service().iter().map(term).collect()), cache }
    }

    pub fn of(&self, service: &ObjectKey) -> Vec<Arc<EndpointSlice>> {
        self.by_service.get(&term(service))
    }
}

fn term(service: &ObjectKey) -> Str {
    [&service.namespace, "/", &service.name].into_iter().collect()
}
