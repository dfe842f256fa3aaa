//! What a client's `Accept` header asks for.

use coracle_model::Status;
use coracle_schema::Format;

use crate::served::Served;

pub(crate) const JSON: &str = "application/json";
pub(crate) const YAML: &str = "application/yaml";
pub(crate) const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Whole,
    /// At this version of `meta.k8s.io`.
    Table(&'static str),
    Metadata(&'static str),
}

/// One entry of an `Accept` header, or a `Content-Type`.
#[derive(Clone, Copy)]
pub(crate) struct MediaType<'a>(pub &'a str);

impl<'a> MediaType<'a> {
    pub fn name(self) -> &'a str {
        self.0.split(';').next().unwrap_or_default().trim()
    }

    pub fn parameter(self, name: &str) -> Option<&'a str> {
        self.0.split(';').skip(1).find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
    }

    pub fn format(self) -> Option<Format> {
        let formats = [(JSON, Format::Json), (YAML, Format::Yaml), (PROTOBUF, Format::Protobuf)];
        formats.into_iter().find(|(name, _)| self.name().eq_ignore_ascii_case(name)).map(|(_, format)| format)
    }

    fn weight(self) -> f32 {
        self.parameter("q").and_then(|weight| weight.parse().ok()).unwrap_or(1.0)
    }

    fn shape(self) -> Option<Shape> {
        let Some(kind) = self.parameter("as") else { return Some(Shape::Whole) };
        let version = ["v1", "v1beta1"].into_iter().find(|version| self.parameter("v") == Some(version))?;
        match (self.parameter("g")?, kind) {
            ("meta.k8s.io", "Table") => Some(Shape::Table(version)),
            ("meta.k8s.io", "PartialObjectMetadata" | "PartialObjectMetadataList") => Some(Shape::Metadata(version)),
            _ => None,
        }
    }
}

/// The acceptable types, best first.
pub(crate) fn ranked(accept: &str) -> Vec<MediaType<'_>> {
    let mut types: Vec<_> = accept.split(',').map(MediaType).filter(|media| media.weight() > 0.0).collect();
    types.sort_by(|a, b| b.weight().total_cmp(&a.weight()));
    types
}

pub(crate) fn negotiate(accept: &str, served: &Served, is_watch: bool) -> Result<(Format, Shape), Status> {
    if accept.is_empty() || accept == JSON {
        return Ok((Format::Json, Shape::Whole));
    }
    // A review is never stored, and has no columns.
    let (has_protobuf, has_table) = (served.is_builtin(), !served.stores_nothing());
    let offer = |media: MediaType| {
        let format = media.format().or(matches!(media.name(), "*/*" | "application/*").then_some(Format::Json))?;
        let shape = media.shape()?;
        let is_served = match (format, shape) {
            (_, Shape::Table(_)) if !has_table => false,
            (Format::Protobuf, Shape::Whole) => has_protobuf,
            (Format::Protobuf, shape) => shape == Shape::Metadata("v1"),
            (Format::Yaml, _) => !is_watch,
            (Format::Json, _) => true,
        };
        is_served.then_some((format, shape))
    };
    ranked(accept).into_iter().find_map(offer).ok_or_else(|| {
        let served = [Some(JSON), (!is_watch).then_some(YAML), has_protobuf.then_some(PROTOBUF)];
        let served: Vec<_> = served.into_iter().flatten().collect();
        Status::new(406, "NotAcceptable", format!("only the following media types are accepted: {}", served.join(", ")))
    })
}
