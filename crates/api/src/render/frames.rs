//! The latest frames of the watches that ask for one encoding, so that a change is encoded once for all of them.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use coracle_model::Status;
use coracle_schema::Format;
use coracle_store::Revision;
use parking_lot::Mutex;

use super::accept::Shape;

const MOST_BYTES: usize = 1 << 20;

/// One row's frames by encoding. They go with their last watch.
#[derive(Default)]
pub(crate) struct SharedFrames(Mutex<Vec<(Format, Shape, Weak<Frames>)>>);

#[derive(Default)]
pub(super) struct Frames(Mutex<Latest>);

#[derive(Default)]
struct Latest {
    /// One change can add an object to one watch and modify it in another.
    by_event: BTreeMap<(Revision, &'static str), Bytes>,
    bytes: usize,
}

impl SharedFrames {
    pub(super) fn join(&self, format: Format, shape: Shape) -> Arc<Frames> {
        let mut all = self.0.lock();
        all.retain(|(.., frames)| frames.strong_count() > 0);
        let known = all.iter().find(|known| (known.0, known.1) == (format, shape));
        known.and_then(|(.., frames)| frames.upgrade()).unwrap_or_else(|| {
            let frames = Arc::default();
            all.push((format, shape, Arc::downgrade(&frames)));
            frames
        })
    }
}

impl Frames {
    /// The frame of the event `name` at `revision`, which `encode` makes unless another watch has.
    pub fn get(
        &self,
        revision: Revision,
        name: &'static str,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<(), Status>,
    ) -> Result<Bytes, Status> {
        if let Some(frame) = self.0.lock().by_event.get(&(revision, name)) {
            return Ok(frame.clone());
        }
        let mut frame = Vec::new();
        encode(&mut frame)?;
        let frame = Bytes::from(frame);
        let latest = &mut *self.0.lock();
        // Room is made first, so that a frame of any size is shared.
        while latest.bytes > MOST_BYTES
            && let Some((_, oldest)) = latest.by_event.pop_first()
        {
            latest.bytes -= oldest.len();
        }
        if latest.by_event.insert((revision, name), frame.clone()).is_none() {
            latest.bytes += frame.len();
        }
        Ok(frame)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_encoded_once_and_only_the_latest_are_kept() {
        let shared = SharedFrames::default();
        let join = |format| shared.join(format, Shape::Whole);
        let [first, second, other] = [Format::Protobuf, Format::Protobuf, Format::Json].map(join);
        let get = |frames: &Frames, revision, name, byte| {
            let fill = |out: &mut Vec<u8>| {
                out.resize(MOST_BYTES / 4, byte);
                Ok(())
            };
            frames.get(revision, name, fill).unwrap()[0]
        };
        assert_eq!([get(&first, 1, "ADDED", 1), get(&second, 1, "ADDED", 2)], [1, 1]);
        assert_eq!([get(&second, 1, "MODIFIED", 3), get(&other, 1, "ADDED", 4)], [3, 4]);
        (2..10).for_each(|revision| _ = get(&first, revision, "ADDED", 5));
        assert_eq!([get(&second, 9, "ADDED", 6), get(&second, 1, "ADDED", 6)], [5, 6]);
        drop((first, second));
        assert_eq!(get(&join(Format::Protobuf), 9, "ADDED", 7), 7);
    }
}
