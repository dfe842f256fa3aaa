//! Per built-in kind, only what differs: defaults, validation, columns and field selectors. No I/O.
