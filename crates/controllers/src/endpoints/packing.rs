//! Fits addresses into EndpointSlices, changing as few of them as it can.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use coracle_client::{Context, Queue};
use coracle_model::resource::ENDPOINT_SLICES;
use coracle_model::service::{Endpoint, EndpointPort, EndpointSlice, SERVICE_NAME_LABEL};
use coracle_model::{Labels, Meta, ObjectKey, Resource, Str};
use itertools::Itertools;
use serde_json::json;

use crate::lookup::Referrers;
use crate::plan::{Plan, Write, merge_diff};

const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";
const SLICE_SIZE: usize = 100;

/// What all endpoints of one slice share: the address type and the ports.
pub type Shape = (Str, Vec<EndpointPort>);

pub struct Wanted<'a> {
    pub owner: &'a Meta,
    pub owner_resource: &'a Resource,
    pub manager: &'a str,
    pub labels: Labels,
    /// With `None`, a slice keeps whatever others put there.
    pub annotations: Option<Labels>,
    /// A shape with no endpoints gets one empty slice.
    pub endpoints: BTreeMap<Shape, Vec<Endpoint>>,
}

/// The slices of `manager` by their Service, whose key is added to `queue` when they change.
pub fn managed_slices(context: &Context, manager: &'static str, queue: &Queue<ObjectKey>) -> Referrers<EndpointSlice> {
    let service =
        move |slice: &EndpointSlice| slice.service().filter(|_| slice.metadata.labels.get(MANAGED_BY) == Some(manager));
    let slices = context.cache::<EndpointSlice>(ENDPOINT_SLICES);
    queue.follow(&slices, service);
    Referrers::new(&slices, service)
}

struct Draft<'a> {
    shape: &'a Shape,
    endpoints: Vec<&'a Endpoint>,
    slice: Option<&'a EndpointSlice>,
}

impl Draft<'_> {
    fn is_unchanged(&self) -> bool {
        self.slice.is_some_and(|slice| {
            has_shape(slice, self.shape) && slice.endpoints.iter().eq(self.endpoints.iter().copied())
        })
    }
}

fn has_shape(slice: &EndpointSlice, (address_type, ports): &Shape) -> bool {
    slice.address_type == *address_type && slice.ports.iter().sorted().eq(ports)
}

fn identity(endpoint: &Endpoint) -> (&[Str], Option<&Str>) {
    (&endpoint.addresses, endpoint.target_ref.as_ref().map(|target| &target.uid))
}

/// Each endpoint stays in the slice that has it. New ones go to slices that change anyway, then to any with room.
fn drafts<'a>(shape: &'a Shape, endpoints: &'a [Endpoint], slices: &[&'a EndpointSlice]) -> Vec<Draft<'a>> {
    let mut unplaced: HashMap<_, _> = endpoints.iter().map(|endpoint| (identity(endpoint), endpoint)).collect();
    let mut drafts = Vec::new();
    for slice in slices.iter().filter(|slice| has_shape(slice, shape)) {
        let kept: Vec<_> = slice.endpoints.iter().filter_map(|held| unplaced.remove(&identity(held))).collect();
        if !kept.is_empty() {
            drafts.push(Draft { shape, endpoints: kept, slice: Some(slice) });
        }
    }
    drafts.sort_by_cached_key(Draft::is_unchanged);
    let mut rest = endpoints.iter().filter_map(|endpoint| unplaced.remove(&identity(endpoint))).peekable();
    for draft in &mut drafts {
        let room = SLICE_SIZE.saturating_sub(draft.endpoints.len());
        draft.endpoints.extend(rest.by_ref().take(room));
    }
    while rest.peek().is_some() || drafts.is_empty() {
        drafts.push(Draft { shape, endpoints: rest.by_ref().take(SLICE_SIZE).collect(), slice: None });
    }
    drafts
}

pub fn plan(wanted: &Wanted, slices: &[Arc<EndpointSlice>]) -> Plan {
    let Wanted { owner, owner_resource, annotations, .. } = wanted;
    let (own, foreign): (Vec<&EndpointSlice>, Vec<_>) = slices
        .iter()
        .map(|slice| &**slice)
        .filter(|slice| !slice.metadata.is_deleting())
        .partition(|slice| slice.metadata.controller().is_some_and(|controller| controller.uid == owner.uid));
    let drafts: Vec<Draft> =
        wanted.endpoints.iter().flat_map(|(shape, endpoints)| drafts(shape, endpoints, &own)).collect();
    let mut unused = own.clone();
    unused.retain(|slice| !drafts.iter().any(|draft| draft.slice.is_some_and(|used| std::ptr::eq(used, *slice))));

    let labels = wanted.labels.with(SERVICE_NAME_LABEL, &owner.name).with(MANAGED_BY, wanted.manager);
    let mut plan = Plan::default();
    for mut draft in drafts {
        let (address_type, ports) = draft.shape;
        draft.slice = draft
            .slice
            .or_else(|| Some(unused.remove(unused.iter().position(|slice| slice.address_type == *address_type)?)));
        let is_marked =
            |meta: &Meta| meta.labels == labels && annotations.as_ref().is_none_or(|all| meta.annotations == *all);
        if draft.is_unchanged() && draft.slice.is_some_and(|slice| is_marked(&slice.metadata)) {
            continue;
        }
        let body = json!({"ports": ports, "endpoints": draft.endpoints});
        let mut write = match draft.slice {
            Some(EndpointSlice { metadata, .. }) => Write::patch(ENDPOINT_SLICES, metadata, body)
                .with("metadata.labels", merge_diff(&json!(metadata.labels), json!(labels))),
            None => Write::create(ENDPOINT_SLICES, &owner.namespace, body)
                .with("addressType", address_type.as_str())
                .with("metadata.generateName", format!("{}-", owner.name))
                .with("metadata.labels", json!(labels))
                .with("metadata.ownerReferences", json!([owner.as_controller(owner_resource)])),
        };
        if let Some(annotations) = annotations {
            let old = draft.slice.map_or(json!({}), |slice| json!(slice.metadata.annotations));
            write = write.with("metadata.annotations", merge_diff(&old, json!(annotations)));
        }
        let failed = format!("Error updating Endpoint Slices for Service {}: ", owner.key());
        plan.write(write.if_refused("FailedToUpdateEndpointSlices", failed));
    }
    // Last, so that an address that moves is never in no slice.
    plan.then();
    plan.write_all(unused.into_iter().chain(foreign).map(|slice| Write::delete(ENDPOINT_SLICES, &slice.metadata)));
    plan.weight = wanted.endpoints.values().map(Vec::len).sum();
    plan
}
