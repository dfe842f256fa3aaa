//! From creating a pod whose image is not on the node until it runs. The registry is on the same machine.

use std::time::Instant;

use anyhow::Result;
use coracle_client::Scope;
use coracle_model::ObjectKey;
use coracle_model::pod::Pod;
use coracle_model::resource::PODS;
use coracle_testkit::{Image, Layer, Registry, Tar};
use serde_json::json;

use super::report::Figures;
use super::rollout::warm_namespace;
use super::target::Target;

const MEGABYTE: usize = 1_000_000;
/// As in the image of a language's runtime: a few large layers, of large files and of many small ones.
const LARGE: &[(usize, usize)] = &[(60, 4000), (200, 20), (160, 12_000), (75, 10), (5, 500)];
const SMALL: &[(usize, usize)] = &[(5, 200)];

pub fn run(target: &Target, figures: &mut Figures) -> Result<()> {
    let registry = Registry::empty(target.host()?, 5001, json!({}));
    let namespace = warm_namespace(target)?;
    for (name, layers) in [("small", SMALL), ("large", LARGE)] {
        let numbered = layers.iter().enumerate().map(|(number, (megabytes, files))| layer(number, *megabytes, *files));
        registry.push(&format!("{name}:1"), &numbered.fold(Image::busybox(), Image::with_layer));
        // The registry's own writes must not be flushed on the pull's time.
        rustix::fs::sync();

        let (megabytes, files) = layers.iter().fold((0, 0), |sum, layer| (sum.0 + layer.0, sum.1 + layer.1));
        let key = ObjectKey::new(&namespace, name);
        let container =
            json!({"name": name, "image": format!("localhost:5001/{name}:1"), "command": ["sleep", "3600"]});
        let began = Instant::now();
        target.create(PODS, &namespace, json!({"metadata": {"name": name}, "spec": {"containers": [container]}}))?;
        target.wait_for::<Pod>(PODS, Scope::object(&key), |pods| pods.get(&key).is_some_and(|pod| pod.is_ready()))?;
        figures.time(&format!("A cold pull of a {megabytes} MB image, to a ready pod"), began.elapsed());
        let found = target.sh(&format!("kubectl -n {namespace} exec {name} -- find /data -type f | wc -l"))?;
        anyhow::ensure!(found == files.to_string(), "the image has {found} files of {files}");
    }
    Ok(())
}

/// Its words repeat enough that it shrinks to about a third, as programs do.
fn layer(number: usize, megabytes: usize, files: usize) -> Layer {
    let mut random = fastrand::Rng::with_seed((number + megabytes) as u64);
    let words: Vec<[u8; 12]> = (0..512).map(|_| std::array::from_fn(|_| random.u8(..))).collect();
    let size = megabytes * MEGABYTE / files;
    let add = |tar: Tar, file: usize| {
        let content: Vec<u8> = (0..size / 12).flat_map(|_| words[random.usize(..words.len())]).collect();
        tar.file(&format!("data/{number}/{}/{file}", file / 50), content)
    };
    (0..files).fold(Tar::default(), add).into()
}
