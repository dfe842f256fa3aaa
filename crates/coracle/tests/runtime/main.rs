//! Images and isolation, with real containers.

mod archives;
mod isolation;
mod layers;
mod pods;
mod registries;
mod supervisor;
