//! Revisions, compare-and-swap and watch history. Knows no kind.
