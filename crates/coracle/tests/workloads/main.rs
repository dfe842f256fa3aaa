//! The control loops, driven with kubectl. Most tests use simulated nodes, which start no container.

mod deletion;
mod deployments;
mod endpoints;
mod jobs;
mod nodes;
mod objects;
mod sets;
mod simulation;
mod storage;
