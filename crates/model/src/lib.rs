//! What several crates must agree on: metadata, quantities, selectors, resource sums and refusals. No I/O.
