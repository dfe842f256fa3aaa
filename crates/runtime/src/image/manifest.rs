//! The JSON documents of Docker and OCI images.

use std::collections::BTreeMap;

use coracle_model::node::ARCHITECTURE;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::name::sha256_hex;
use crate::{ImageConfig, PullError, PullFailure};

/// The most that a manifest or a configuration may take.
pub(crate) const DOCUMENT_LIMIT: usize = 4 << 20;
/// How many indexes may lead to a manifest.
pub(crate) const DEEPEST_INDEX: usize = 4;
const MOST_LAYERS: usize = 200;

/// An index or a manifest: the fields tell which.
#[derive(Deserialize)]
pub(crate) struct Manifest {
    pub manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Descriptor {
    pub digest: String,
    #[serde(default)]
    pub size: u64,
    platform: Option<Platform>,
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Platform {
    os: String,
    architecture: String,
    variant: String,
}

/// Where a document leads.
pub(crate) enum Content {
    Another(Descriptor),
    Image { config: Descriptor, layers: Vec<Descriptor> },
}

/// What an image's configuration says.
pub(crate) struct Configuration {
    pub run: ImageConfig,
    /// The digests of the layers' tars, lowest first.
    pub layers: Vec<String>,
}

pub(crate) fn parse<T: DeserializeOwned>(what: &str, json: &[u8]) -> Result<T, PullError> {
    serde_json::from_slice(json).map_err(|error| corrupt(format!("{what} is malformed: {error}")))
}

pub(crate) fn corrupt(message: impl std::fmt::Display) -> PullError {
    PullFailure::Corrupt.because(message)
}

fn check_digests<'a>(digests: impl IntoIterator<Item = &'a String>) -> Result<(), PullError> {
    let malformed = digests.into_iter().find(|digest| sha256_hex(digest).is_none());
    malformed.map_or(Ok(()), |digest| Err(corrupt(format!("the digest {digest:?} is not a SHA-256"))))
}

impl Content {
    pub fn of(json: &[u8]) -> Result<Self, PullError> {
        match parse("the manifest", json)? {
            Manifest { manifests: Some(choices), .. } => {
                let chosen = for_this_machine(&choices)?;
                check_digests([&chosen.digest])?;
                Ok(Self::Another(chosen.clone()))
            }
            Manifest { config: Some(config), layers: Some(layers), .. } => {
                check_digests(layers.iter().chain([&config]).map(|blob| &blob.digest))?;
                Ok(Self::Image { config, layers })
            }
            _ => Err(corrupt("the manifest is neither an OCI image nor a Docker image of schema 2")),
        }
    }
}

fn for_this_machine(choices: &[Descriptor]) -> Result<&Descriptor, PullError> {
    // The plainest variant runs on every machine of its architecture.
    let rank = |choice: &Descriptor| match &choice.platform {
        Some(on) => (on.os == "linux" && on.architecture == ARCHITECTURE).then(|| (0, on.variant.clone())),
        None => Some((1, String::new())),
    };
    choices.iter().filter(|choice| rank(choice).is_some()).min_by_key(|choice| rank(choice)).ok_or_else(|| {
        let platforms = choices.iter().filter_map(|choice| choice.platform.as_ref()).filter(|on| on.os != "unknown");
        let offered: Vec<_> = platforms.take(16).map(|on| format!("{}/{}", on.os, on.architecture)).collect();
        PullFailure::WrongPlatform.because(format_args!(
            "no match for platform in manifest: this machine is linux/{ARCHITECTURE}, and the image is for {}",
            offered.join(", ")
        ))
    })
}

impl Configuration {
    pub fn of(json: &[u8]) -> Result<Self, PullError> {
        #[derive(Deserialize)]
        struct Document {
            os: Option<String>,
            config: Option<Run>,
            rootfs: Root,
        }
        #[derive(Deserialize)]
        struct Root {
            diff_ids: Vec<String>,
        }
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Run {
            user: Option<String>,
            entrypoint: Option<Vec<String>>,
            cmd: Option<Vec<String>>,
            env: Option<Vec<String>>,
            working_dir: Option<String>,
            stop_signal: Option<String>,
            volumes: Option<BTreeMap<String, IgnoredAny>>,
        }

        let Document { os, config, rootfs: Root { diff_ids: layers } } = parse("the image's configuration", json)?;
        if let Some(os) = os.filter(|os| !matches!(os.as_str(), "linux" | "")) {
            return Err(PullFailure::WrongPlatform.because(format_args!("the image is for {os:?}, not for linux")));
        }
        if !(1..=MOST_LAYERS).contains(&layers.len()) {
            return Err(corrupt(format!("the image has {} layers, and must have 1 to {MOST_LAYERS}", layers.len())));
        }
        check_digests(&layers)?;
        let config = config.unwrap_or_default();
        let run = ImageConfig {
            user: config.user.unwrap_or_default(),
            entrypoint: config.entrypoint.unwrap_or_default(),
            cmd: config.cmd.unwrap_or_default(),
            env: config.env.unwrap_or_default(),
            working_dir: config.working_dir.unwrap_or_default(),
            stop_signal: config.stop_signal.unwrap_or_default(),
            volumes: config.volumes.unwrap_or_default().into_keys().collect(),
        };
        Ok(Self { run, layers })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn choose(platforms: &[(&str, &str, &str)]) -> Result<u64, PullError> {
        let entry = |(index, (os, architecture, variant)): (usize, &(&str, &str, &str))| {
            let platform = json!({"os": os, "architecture": architecture, "variant": variant});
            json!({"digest": format!("sha256:{index:064}"), "size": index, "platform": platform})
        };
        let index = json!({"manifests": platforms.iter().enumerate().map(entry).collect::<Vec<_>>()});
        match Content::of(index.to_string().as_bytes())? {
            Content::Another(chosen) => Ok(chosen.size),
            Content::Image { .. } => panic!("an index was read as an image"),
        }
    }

    #[test]
    fn an_index_leads_to_this_machines_plainest_image() {
        let others = [("windows", ARCHITECTURE, ""), ("linux", "s390x", ""), ("unknown", "unknown", "")];
        let ours = [("linux", ARCHITECTURE, "v9"), ("linux", ARCHITECTURE, "")];
        assert_eq!(choose(&[&others[..], &ours].concat()).unwrap(), 4);
        let error = choose(&others).unwrap_err();
        assert_eq!(error.failure, PullFailure::WrongPlatform);
        assert!(error.message.ends_with("linux/s390x"), "{error}");
    }

    #[test]
    fn a_digest_cannot_be_a_path() {
        let manifest = json!({"config": {"digest": "sha256:../../x"}, "layers": []});
        assert!(Content::of(manifest.to_string().as_bytes()).is_err());
        assert!(Configuration::of(br#"{"rootfs": {"diff_ids": ["sha256:../x"]}}"#).is_err());
    }
}
