//! The WebSocket and SPDY protocols that carry exec, attach and port-forward.
