//! A pod's life as a state machine: volumes, probes, restarts and eviction.
