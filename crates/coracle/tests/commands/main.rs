//! `up`, `down` and `demo`, and the whole path from `kubectl apply` to a served request.

mod lifecycle;
mod served_request;
