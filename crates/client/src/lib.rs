//! The one way in to the API, with shared caches, the keyed work loop and the event recorder.
