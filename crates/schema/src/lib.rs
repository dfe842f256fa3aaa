//! The field table, codecs, pruning, patches, server-side apply and OpenAPI. No I/O.
