//! Pod traffic, Services and DNS.

mod dns;
mod endpoints;
mod proxy;
mod services;
mod traffic;

pub fn cases() -> Vec<super::Case> {
    [dns::cases(), endpoints::cases(), proxy::cases(), services::cases(), traffic::cases()]
        .into_iter()
        .flatten()
        .collect()
}
