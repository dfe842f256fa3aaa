//! Filter, score and preempt: a pure function of a snapshot, inside a thin loop.
