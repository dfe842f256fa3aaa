//! The query string.

use std::borrow::Cow;
use std::str::FromStr;
use std::time::Duration;

use coracle_model::{FieldError, Status, positive_duration};

#[derive(Debug, Default)]
pub(crate) struct Params(Vec<(Cow<'static, str>, String)>);

impl From<Vec<(&'static str, String)>> for Params {
    fn from(pairs: Vec<(&'static str, String)>) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}

impl Params {
    pub fn parse(query: &str) -> Self {
        Self(form_urlencoded::parse(query.as_bytes()).into_owned().map(|(name, value)| (name.into(), value)).collect())
    }

    pub fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(candidate, _)| *candidate == name).map(|(_, value)| value.as_str())
    }

    /// The first value, or empty.
    pub fn text(&self, name: &'static str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    /// As upstream reads one: any value is true but `0` and `false`.
    pub fn flag(&self, name: &'static str) -> Option<bool> {
        self.all(name).next().map(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub fn is_set(&self, name: &'static str) -> bool {
        self.flag(name) == Some(true)
    }

    pub fn number<T: FromStr>(&self, name: &'static str) -> Result<Option<T>, Status> {
        let refuse = |text| Status::bad_request(format!("invalid {name}: {text:?} is not a whole number in range"));
        Some(self.text(name))
            .filter(|text| !text.is_empty())
            .map(|text| text.parse().map_err(|_| refuse(text)))
            .transpose()
    }

    /// How long the client will wait, if it says.
    pub fn timeout(&self) -> Result<Option<Duration>, Status> {
        let refuse = |cause| Status::bad_request(format!("invalid timeout specified in the request URL: {cause}"));
        match self.text("timeout") {
            "" | "0" | "0s" => Ok(None),
            text => positive_duration(text).map(Some).map_err(refuse),
        }
    }
}

/// Refuses options of this `kind`, such as `ListOptions`, if they have errors.
pub(crate) fn judge_options(kind: &str, errors: &[FieldError]) -> Result<(), Status> {
    if errors.is_empty() { Ok(()) } else { Err(Status::invalid("meta.k8s.io", kind, "", errors)) }
}

pub(crate) fn check_dry_run<'a>(values: impl Iterator<Item = &'a str>) -> Option<FieldError> {
    let values: Vec<_> = values.collect();
    values.iter().any(|value| *value != "All").then(|| FieldError::not_supported("dryRun", values, &["All"]))
}
