//! Gets a container's image as its pull policy says.

use std::sync::Arc;
use std::time::Instant;

use coracle_runtime::{Image, ImageName, PullRequest};

use super::{Handle, credentials};
use crate::clock::go_duration;
use crate::life::{News, Refusal};
use crate::spec::{Member, Pod};

pub async fn fetch(handle: Arc<Handle>, pod: Arc<Pod>, index: usize) -> News {
    let Some(member) = pod.members().nth(index) else { return News::Refused(Refusal::new("ImageInspectError", "")) };
    match obtain(&handle, &pod, member).await {
        Ok(image) => {
            handle.node.host.iter().for_each(|host| host.images.touch(&image.id));
            News::Fetched(Box::new(image))
        }
        Err(why) => {
            handle.warn(&member.field_path(), "Failed", format!("Error: {}", why.reason));
            News::Refused(why)
        }
    }
}

async fn obtain(handle: &Arc<Handle>, pod: &Pod, member: Member<'_>) -> Result<Image, Refusal> {
    let (runtime, path) = (&handle.node.runtime, member.field_path());
    let (text, policy) = (member.spec.image.as_str(), member.spec.image_pull_policy.as_str());
    let refuse = |event: &str, reason: &str, message: String| {
        handle.warn(&path, event, &message);
        Refusal::new(reason, message)
    };
    let name: ImageName = text.parse().map_err(|error| {
        refuse("InspectFailed", "InvalidImageName", format!("Failed to apply default image tag {text:?}: {error}"))
    })?;
    // Even for an image that is present, so that a missing Secret is told before a pull depends on it.
    let credentials = credentials::for_image(handle, pod, &name).await;
    let present = runtime.image(&name).await.map_err(|error| {
        refuse("InspectFailed", "ImageInspectError", format!("Failed to inspect image {text:?}: {error}"))
    })?;
    match (present.filter(|_| !runtime.hides_images(&pod.metadata.annotations)), policy) {
        (Some(image), policy) if policy != "Always" => {
            handle.note(&path, "Pulled", format!("Container image {text:?} already present on machine"));
            return Ok(image);
        }
        (_, "Never") => {
            let message = format!("Container image {text:?} is not present with pull policy of Never");
            return Err(refuse("ErrImageNeverPull", "ErrImageNeverPull", message));
        }
        _ => {}
    }

    handle.note(&path, "Pulling", format!("Pulling image {text:?}"));
    let began = Instant::now();
    let request = PullRequest { name: &name, credentials: &credentials, annotations: &pod.metadata.annotations };
    let image = runtime.pull_image(request).await.map_err(|error| {
        handle.warn(&path, "Failed", format!("Failed to pull image {text:?}: {error}"));
        Refusal::new("ErrImagePull", error)
    })?;
    let (took, size) = (go_duration(began.elapsed()), image.size_bytes);
    let message =
        format!("Successfully pulled image {text:?} in {took} ({took} including waiting). Image size: {size} bytes.");
    handle.note(&path, "Pulled", message);
    Ok(image)
}
