//! Sealed hosts and clusters for end-to-end tests.
