//! The API server: authenticate, authorize, decode, admit, validate, store.
