//! What the node can run short of, and how short is too short.

use std::str::FromStr;

use coracle_model::Quantity;
use coracle_model::resources::{EPHEMERAL_STORAGE, MEMORY};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Memory,
    Disk,
    Inodes,
    Pids,
}

/// One for each of the node's pressure conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    Memory,
    Disk,
    Pids,
}

#[derive(Clone, Debug)]
pub struct Thresholds(Vec<(Signal, Vec<Threshold>)>);

#[derive(Clone, Copy, Debug)]
enum Threshold {
    Amount(u64),
    Percent(f64),
}

impl Signal {
    pub fn shortage(self) -> Shortage {
        match self {
            Self::Memory => Shortage::Memory,
            Self::Disk | Self::Inodes => Shortage::Disk,
            Self::Pids => Shortage::Pids,
        }
    }

    pub fn resource(self) -> &'static str {
        match self {
            Self::Memory => MEMORY,
            Self::Disk => EPHEMERAL_STORAGE,
            Self::Inodes => "inodes",
            Self::Pids => "pids",
        }
    }

    pub fn quantity(self, amount: u64) -> Quantity {
        let amount = i64::try_from(amount).unwrap_or(i64::MAX);
        if matches!(self, Self::Memory | Self::Disk) {
            Quantity::from_bytes(amount)
        } else {
            Quantity::from_count(amount)
        }
    }
}

impl Shortage {
    pub const ALL: [Self; 3] = [Self::Memory, Self::Disk, Self::Pids];

    pub fn condition(self) -> &'static str {
        match self {
            Self::Memory => "MemoryPressure",
            Self::Disk => "DiskPressure",
            Self::Pids => "PIDPressure",
        }
    }

    /// What the node "has", as part of a reason and of a message.
    pub fn wording(self, holds: bool) -> (&'static str, &'static str) {
        match (self, holds) {
            (Self::Memory, false) => ("SufficientMemory", "sufficient memory available"),
            (Self::Memory, true) => ("InsufficientMemory", "insufficient memory available"),
            (Self::Disk, false) => ("NoDiskPressure", "no disk pressure"),
            (Self::Disk, true) => ("DiskPressure", "disk pressure"),
            (Self::Pids, false) => ("SufficientPID", "sufficient PID available"),
            (Self::Pids, true) => ("InsufficientPID", "insufficient PID available"),
        }
    }
}

impl Thresholds {
    /// A percentage of a large disk is plenty of room, and an amount may be all of a small one.
    pub const DEFAULT: &str =
        "memory.available<100Mi,nodefs.available<500Mi<5%,nodefs.inodesFree<5000<5%,pid.available<50";

    pub fn of(&self, signal: Signal, capacity: u64) -> Option<u64> {
        let amount = |threshold: &Threshold| match threshold {
            Threshold::Amount(amount) => *amount,
            Threshold::Percent(percent) => (capacity as f64 * percent / 100.0) as u64,
        };
        let own = self.0.iter().filter(|(other, _)| *other == signal);
        own.filter_map(|(_, together)| together.iter().map(amount).min()).max()
    }
}

impl FromStr for Threshold {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let threshold = match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|percent| (0.0..=100.0).contains(percent)).map(Self::Percent),
            None => text.parse::<Quantity>().ok().and_then(|amount| amount.value().try_into().ok()).map(Self::Amount),
        };
        threshold.ok_or_else(|| format!("{text:?} is neither an amount nor a percentage"))
    }
}

impl FromStr for Thresholds {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |part: &str| {
            let (name, amounts) =
                part.split_once('<').ok_or("give thresholds as SIGNAL<AMOUNT, such as memory.available<100Mi")?;
            let signal = match name {
                "memory.available" => Signal::Memory,
                "nodefs.available" | "imagefs.available" => Signal::Disk,
                "nodefs.inodesFree" | "imagefs.inodesFree" => Signal::Inodes,
                "pid.available" => Signal::Pids,
                _ => {
                    return Err(format!(
                        "{name:?} is not memory.available, nodefs.available, nodefs.inodesFree or pid.available"
                    ));
                }
            };
            Ok((signal, amounts.split('<').map(str::parse).collect::<Result<_, String>>()?))
        };
        text.split(',').map(str::trim).filter(|part| !part.is_empty()).map(parse).collect::<Result<_, _>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_leaves_room_on_a_large_disk_and_on_a_small_one() {
        let default: Thresholds = Thresholds::DEFAULT.parse().unwrap();
        assert_eq!(
            [500 << 30, 400 << 20].map(|size| default.of(Signal::Disk, size)),
            [Some(500 << 20), Some(20 << 20)]
        );
    }

    #[test]
    fn thresholds_are_amounts_or_percentages() {
        let thresholds: Thresholds = "memory.available<1Ki, pid.available<10%".parse().unwrap();
        assert_eq!(
            [Signal::Memory, Signal::Pids, Signal::Disk].map(|signal| thresholds.of(signal, 500)),
            [Some(1024), Some(50), None]
        );
        for wrong in ["memory<1", "memory.available=1", "pid.available<101%", "pid.available<-1"] {
            assert!(wrong.parse::<Thresholds>().is_err(), "{wrong}");
        }
    }
}
