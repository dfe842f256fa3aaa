//! JSON patch (RFC 6902), within limits.

use json_patch::{AddOperation, CopyOperation, MoveOperation, PatchOperation, ReplaceOperation};
use serde_json::Value;

use crate::Error;
use crate::limits::{Growth, MAX_DEPTH, depth, too_deep};

const MAX_OPERATIONS: usize = 10_000;

pub(super) fn apply(object: &mut Value, operations: Vec<Value>) -> Result<(), Error> {
    if operations.len() > MAX_OPERATIONS {
        let count = operations.len();
        let message = format!("The allowed maximum operations in a JSON patch is {MAX_OPERATIONS}, got {count}");
        return Err(Error::TooLarge(message));
    }
    let mut growth = Growth::new("the patch's copy and move operations");
    for (index, mut operation) in operations.into_iter().enumerate() {
        for end in ["path", "from"] {
            count_from_end(operation.get_mut(end), object);
        }
        let mut operation: PatchOperation = serde_json::from_value(operation)
            .map_err(|cause| Error::Malformed(format!("error decoding patch: operation {index}: {cause}")))?;
        check_limits(object, &operation, &mut growth)?;
        // Upstream takes an absent member of an object for null, so it can be tested and replaced.
        let is_absent_member = |path: &json_patch::jsonptr::Pointer| {
            let parent = path.parent().and_then(|parent| parent.resolve(&*object).ok());
            parent.is_some_and(Value::is_object) && path.resolve(&*object).is_err()
        };
        match operation {
            PatchOperation::Test(test) if test.value.is_null() && is_absent_member(&test.path) => continue,
            PatchOperation::Replace(ReplaceOperation { path, value }) if is_absent_member(&path) => {
                operation = PatchOperation::Add(AddOperation { path, value });
            }
            _ => {}
        }
        json_patch::patch_unsafe(object, std::slice::from_ref(&operation)).map_err(|error| {
            let cause = format!("operation {index} failed at {:?}: {}", error.path.as_str(), error.kind);
            Error::Unprocessable(format!("the server rejected our request due to an error in our request: {cause}"))
        })?;
    }
    Ok(())
}

/// Upstream takes `-1` for the last item of a list.
fn count_from_end(pointer: Option<&mut Value>, object: &Value) {
    let Some(Value::String(pointer)) = pointer.filter(|text| text.as_str().is_some_and(|text| text.contains("/-")))
    else {
        return;
    };
    let (mut resolved, mut place) = (String::new(), Some(object));
    for token in pointer.split('/').skip(1) {
        let back = token.strip_prefix('-').and_then(|digits| digits.parse().ok()).filter(|back| *back > 0);
        let index = back.and_then(|back| place?.as_array()?.len().checked_sub(back));
        let step = index.map_or_else(|| format!("/{token}"), |index| format!("/{index}"));
        place = place.and_then(|place| place.pointer(&step));
        resolved += &step;
    }
    if pointer.starts_with('/') {
        *pointer = resolved;
    }
}

fn check_limits(object: &Value, operation: &PatchOperation, growth: &mut Growth) -> Result<(), Error> {
    let level = operation.path().count();
    let mut copy = |from: &str| object.pointer(from).map_or(Ok(()), |source| growth.copy(source, level));
    match operation {
        PatchOperation::Add(AddOperation { value, .. }) | PatchOperation::Replace(ReplaceOperation { value, .. })
            if level + depth(value) > MAX_DEPTH =>
        {
            Err(too_deep())
        }
        PatchOperation::Copy(CopyOperation { from, .. }) => copy(from.as_str()),
        PatchOperation::Move(MoveOperation { from, .. }) if from.count() < level => copy(from.as_str()),
        _ => Ok(()),
    }
}
