//! Real packets to Services, DNS, Ingress and through network policies.

mod dns;
mod echo;
mod host;
mod ingress;
mod objects;
mod place;
mod policies;
mod services;
