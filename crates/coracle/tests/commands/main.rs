//! `up`, `down` and `demo`, and the whole path from `kubectl apply` to a served request.

mod helm;
mod lifecycle;
mod served_request;
