//! Gathers a snapshot, judges it by pure rules and renders the report.
