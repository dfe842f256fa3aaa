//! `up`, `down` and `demo`, and the whole path from `kubectl apply` to a served request.

mod clusters;
mod components;
mod envtest;
mod helm;
mod lifecycle;
mod manual;
mod merging;
mod served_request;
mod throwaway;
