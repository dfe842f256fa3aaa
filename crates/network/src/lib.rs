//! Pod links, Service rules, policies, DNS and Ingress.
