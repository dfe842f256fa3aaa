//! Hands out addresses in turn, so that a freed one rests for as long as possible.

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

pub(crate) struct Pool {
    range: RangeInclusive<u32>,
    next: u32,
    taken: HashSet<Ipv4Addr>,
}

impl Pool {
    pub fn new(range: RangeInclusive<Ipv4Addr>) -> Self {
        let (first, last) = (range.start().to_bits(), range.end().to_bits());
        Self { range: first..=last, next: first, taken: HashSet::new() }
    }

    pub fn take(&mut self) -> Option<Ipv4Addr> {
        let in_turn = (self.next..=*self.range.end()).chain(*self.range.start()..self.next);
        // Addresses that end in 0 or 255 are valid here, but some programs refuse them.
        let address = in_turn
            .map(Ipv4Addr::from_bits)
            .find(|address| !matches!(address.octets()[3], 0 | 255) && !self.taken.contains(address))?;
        self.taken.insert(address);
        self.next = address.to_bits() + 1;
        Some(address)
    }

    /// Takes one given address, if it is in the range and free.
    pub fn claim(&mut self, address: Ipv4Addr) -> bool {
        self.range.contains(&address.to_bits()) && self.taken.insert(address)
    }

    pub fn release(&mut self, address: Ipv4Addr) {
        self.taken.remove(&address);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_freed_address_is_used_last_and_a_full_pool_refuses() {
        let mut pool = Pool::new(Ipv4Addr::new(10, 0, 0, 253)..=Ipv4Addr::new(10, 0, 1, 1));
        let first = pool.take().unwrap();
        pool.release(first);
        assert!(!pool.claim(Ipv4Addr::new(10, 0, 1, 2)));
        let rest: Vec<_> = std::iter::from_fn(|| pool.take()).collect();
        assert_eq!(rest, [Ipv4Addr::new(10, 0, 0, 254), Ipv4Addr::new(10, 0, 1, 1), first]);
    }
}
