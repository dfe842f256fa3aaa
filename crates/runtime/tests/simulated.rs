//! The simulated runtime, through the trait.

use std::time::Duration;

use coracle_runtime::{
    Annotations, ContainerId, ContainerSpec, Error, PullFailure, PullRequest, Result, Runtime, SandboxSpec, Simulated,
};
use futures::FutureExt;

fn annotations(pairs: &[(&str, &str)]) -> Annotations {
    pairs.iter().map(|(name, value)| (format!("coracle.local/simulate-{name}"), value.to_string())).collect()
}

async fn run(runtime: &Simulated, script: &[(&str, &str)], finishes: bool) -> Result<ContainerId> {
    let (name, annotations) = ("nginx".parse().expect("a valid name"), annotations(script));
    let image = runtime.pull_image(PullRequest { name: &name, credentials: &[], annotations: &annotations }).await;
    let sandbox = runtime.create_sandbox(SandboxSpec { annotations, ..SandboxSpec::default() }).await?;
    let spec = ContainerSpec { name: "app".into(), image: image.expect("a pull").id, finishes, ..Default::default() };
    Ok(runtime.run_container(&sandbox.id, spec).await?.id)
}

#[tokio::test]
async fn a_container_runs_until_it_is_stopped_and_leaves_nothing() {
    let runtime = Simulated::default();
    let id = run(&runtime, &[("exit-code", "1"), ("container", "other")], false).await.unwrap();
    let mut waiting = runtime.wait_container(&id);
    assert!((&mut waiting).now_or_never().is_none());
    runtime.stop_container(&id, Duration::from_secs(30)).await.unwrap();
    assert_eq!(waiting.await.unwrap().code, 0);

    let image = runtime.images().await.unwrap().remove(0).id;
    assert!(matches!(runtime.remove_image(&image).await, Err(Error::InUse(_))));
    runtime.remove_sandbox(&runtime.sandboxes().await.unwrap()[0].id).await.unwrap();
    assert!(runtime.containers().await.unwrap().is_empty());
    runtime.remove_image(&image).await.unwrap();
}

#[tokio::test]
async fn annotations_choose_the_ending() {
    let runtime = Simulated::default();
    for (script, finishes, ending) in [
        (&[][..], true, (0, false)),
        (&[("exit-code", "3"), ("after", "20ms")], false, (3, false)),
        (&[("oom", "true")], true, (137, true)),
    ] {
        let exit = runtime.wait_container(&run(&runtime, script, finishes).await.unwrap()).await.unwrap();
        assert_eq!((exit.code, exit.oom_killed), ending);
    }
    for mistake in [("exit-cod", "1"), ("after", "-1s"), ("pull-error", "yes")] {
        assert!(run(&runtime, &[mistake], false).await.unwrap_err().to_string().contains(mistake.0));
    }
}

#[tokio::test]
async fn a_pull_fails_on_request_even_if_the_image_is_present() {
    let runtime = Simulated::default();
    run(&runtime, &[], false).await.unwrap();
    let (name, annotations) = ("nginx".parse().unwrap(), annotations(&[("pull-error", "unauthorized")]));
    assert!(runtime.hides_images(&annotations));
    let pulled = runtime.pull_image(PullRequest { name: &name, credentials: &[], annotations: &annotations }).await;
    assert_eq!(pulled.unwrap_err().failure, PullFailure::Unauthorized);
}
