//! Reads the folder of static pods, and turns each manifest into the mirror that stands for it in the API.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::UNIX_EPOCH;

use anyhow::{Context, ensure};
use coracle_files::Mistake;
use coracle_model::json::Read;
use coracle_model::pod::{MIRROR_ANNOTATION, STATIC_RUN_ANNOTATION};
use coracle_model::{Meta, Str};
use coracle_schema::Manifest;
use serde_json::json;

use crate::digest::sha256;
use crate::node::PodView;

/// The file that a mirror came from, so that its pod outlives a mistake in that file.
const FILE_ANNOTATION: &str = "coracle.local/manifest";
const LARGEST_MANIFEST: u64 = 3 << 20;
const HASH_DIGITS: usize = 32;

/// By file name: its mirror pods, or why it has none.
pub type Manifests = BTreeMap<Str, anyhow::Result<Vec<Manifest>>>;

/// Which pod of which file a mirror stands for.
#[derive(PartialEq)]
pub struct Origin {
    pub file: Str,
    hash: Str,
}

impl Origin {
    pub fn of_mirror(pod: &PodView) -> Self {
        let annotation = |name: &str| Str::from(pod.metadata.annotations.get(name).unwrap_or_default());
        Self { file: annotation(FILE_ANNOTATION), hash: annotation(MIRROR_ANNOTATION) }
    }

    pub fn of_manifest(pod: &Manifest) -> Self {
        let annotation = |name: &str| Str::from(pod.object["metadata"]["annotations"][name].text());
        Self { file: annotation(FILE_ANNOTATION), hash: annotation(MIRROR_ANNOTATION) }
    }
}

pub fn read_folder(folder: &Path, node: &Meta) -> anyhow::Result<Manifests> {
    let mut manifests = Manifests::new();
    for path in coracle_files::files_in(folder)? {
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        manifests.insert(Str::from(&*file), read_file(&path, &file, node));
    }
    Ok(manifests)
}

fn read_file(path: &Path, file: &str, node: &Meta) -> anyhow::Result<Vec<Manifest>> {
    let size = path.metadata().with_context(|| path.display().to_string())?.len();
    ensure!(size <= LARGEST_MANIFEST, "{}: it is larger than 3 MiB", path.display());
    let mut pods = Manifest::all_in(coracle_files::read(path)?)?;
    // An editor empties a file before it writes it.
    ensure!(!pods.is_empty(), "{}: it holds no Pod", path.display());
    for pod in &mut pods {
        check_shape(pod)?;
        make_mirror(pod, file, node);
    }
    Ok(pods)
}

/// Of the parts that [`make_mirror`] changes. The API judges the rest.
fn check_shape(pod: &Manifest) -> Result<(), Mistake> {
    let at = |field: &str| pod.object.at(field);
    let (annotations, tolerations) = (at("metadata.annotations"), at("spec.tolerations"));
    let rules = [
        ("kind", at("kind").text() == "Pod", "must be Pod"),
        ("metadata.name", !at("metadata.name").text().is_empty(), "is required"),
        ("metadata.annotations", annotations.is_null() || annotations.is_object(), "must be a map"),
        ("spec", at("spec").is_object(), "is required"),
        ("spec.tolerations", tolerations.is_null() || tolerations.is_array(), "must be a list"),
    ];
    match rules.into_iter().find(|(_, holds, _)| !holds) {
        Some((field, _, rule)) => Err(pod.mistake(field, format!("the {field} of a static pod {rule}"))),
        None => Ok(()),
    }
}

fn make_mirror(pod: &mut Manifest, file: &str, node: &Meta) {
    let hash = &sha256(&pod.object.to_string())[..HASH_DIGITS];
    let run = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros().to_string();
    let metadata = &mut pod.object["metadata"];
    metadata["name"] = format!("{}-{}", metadata["name"].text(), node.name).into();
    metadata["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid, "controller": true}]);
    for (key, value) in [
        (STATIC_RUN_ANNOTATION, run.as_str()),
        (MIRROR_ANNOTATION, hash),
        ("kubernetes.io/config.hash", hash),
        ("kubernetes.io/config.source", "file"),
        (FILE_ANNOTATION, file),
    ] {
        metadata["annotations"][key] = value.into();
    }
    let spec = &mut pod.object["spec"];
    let mut tolerations = spec["tolerations"].items().to_vec();
    tolerations.push(json!({"operator": "Exists", "effect": "NoExecute"}));
    spec["tolerations"] = tolerations.into();
    spec["nodeName"] = node.name.as_str().into();
}

#[cfg(test)]
mod tests {
    use super::*;

    const WEB: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\nspec:\n  hostname: a\n";

    /// Each mirror's name and hash.
    fn read(text: &str) -> Result<Vec<(String, Str)>, String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("pods.yaml"), text).unwrap();
        let node = Meta { name: "n".into(), ..Meta::default() };
        let pods = read_folder(folder.path(), &node).unwrap().remove("pods.yaml").unwrap();
        let describe = |pod: &Manifest| (pod.object.at("metadata.name").text().into(), Origin::of_manifest(pod).hash);
        Ok(pods.map_err(|error| error.to_string())?.iter().map(describe).collect())
    }

    #[test]
    fn saving_a_file_another_way_changes_no_pod() {
        let clean = read(WEB).unwrap();
        assert_eq!(clean[0].0, "web-n");
        let json = r#"{"spec": {"hostname": "a"}, "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}"#;
        for saved in [format!("\u{feff}{WEB}").replace('\n', "\r\n"), format!("---\n---\n{WEB}---\n#\n"), json.into()] {
            assert_eq!(read(&saved).unwrap(), clean, "{saved}");
        }
        let both = read(&format!("{WEB}---\n{}", WEB.replace("web", "db"))).unwrap();
        assert_eq!((&both[0], both[1].0.as_str()), (&clean[0], "db-n"));
        assert_ne!(read(&WEB.replace("hostname: a", "hostname: b")).unwrap(), clean);
    }

    #[test]
    fn a_mistake_has_its_file_and_line() {
        for (right, wrong, end) in [
            ("Pod", "pod", "pods.yaml:9: the kind of a static pod must be Pod"),
            ("name: web", "nam: web", "pods.yaml:10: the metadata.name of a static pod is required"),
            ("hostname", "tolerations", "pods.yaml:13: the spec.tolerations of a static pod must be a list"),
        ] {
            let mistake = read(&format!("{WEB}---\n{}", WEB.replace(right, wrong))).unwrap_err();
            assert!(mistake.ends_with(end), "{mistake}");
        }
    }
}
