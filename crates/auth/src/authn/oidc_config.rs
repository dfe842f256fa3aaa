//! AuthenticationConfiguration, from its file or from the flags that say the same.

use anyhow::{Context, Result, ensure};
use coracle_files::read_text;
use serde::Deserialize;

use super::claims::{ClaimMappings, ClaimRule, Mapping, UserRule};
use crate::Options;
use crate::jwt::ALGORITHMS;

/// What a caller with no credentials may see when no authorizer would stop it.
const PUBLIC_PATHS: [&str; 5] = ["/healthz", "/livez", "/readyz", "/version", "/version/"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Config {
    api_version: String,
    kind: String,
    pub jwt: Vec<Provider>,
    anonymous: Option<Anonymous>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Anonymous {
    enabled: bool,
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Condition {
    path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Provider {
    pub issuer: Issuer,
    pub claim_validation_rules: Vec<ClaimRule>,
    pub claim_mappings: ClaimMappings,
    pub user_validation_rules: Vec<UserRule>,
    /// Only a flag narrows these.
    #[serde(skip)]
    pub algorithms: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Issuer {
    pub url: String,
    #[serde(rename = "discoveryURL")]
    pub discovery_url: Option<String>,
    pub certificate_authority: Option<String>,
    pub audiences: Vec<String>,
    audience_match_policy: String,
}

impl Config {
    pub fn new(options: &Options) -> Result<Self> {
        let config = match &options.authentication_config {
            Some(path) => {
                coracle_files::read_one::<Self>(path)?.checked().with_context(|| format!("in {}", path.display()))?
            }
            None => Self { jwt: Vec::from_iter(Provider::from_flags(options)?), ..Self::default() },
        };
        let both = options.anonymous_auth.is_some() && config.anonymous.is_some();
        ensure!(!both, "set either --anonymous-auth or `anonymous` in --authentication-config, not both");
        Ok(config)
    }

    fn checked(mut self) -> Result<Self> {
        let is_known =
            self.kind == "AuthenticationConfiguration" && self.api_version.starts_with("apiserver.config.k8s.io/");
        ensure!(is_known, "expected kind AuthenticationConfiguration of apiserver.config.k8s.io/v1");
        for (index, provider) in self.jwt.iter_mut().enumerate() {
            provider.algorithms = ALGORITHMS.iter().map(ToString::to_string).collect();
            provider.check().with_context(|| format!("jwt[{index}]"))?;
        }
        let issuers: std::collections::HashSet<_> = self.jwt.iter().map(|provider| &provider.issuer.url).collect();
        ensure!(issuers.len() == self.jwt.len(), "each jwt entry needs an issuer.url of its own");
        Ok(self)
    }

    /// The paths that a caller with no credentials may try, or `None` for all.
    pub fn anonymous_paths(&self, options: &Options, is_unguarded: bool) -> Option<Vec<String>> {
        match &self.anonymous {
            Some(Anonymous { enabled: true, conditions }) => {
                (!conditions.is_empty()).then(|| conditions.iter().map(|condition| condition.path.clone()).collect())
            }
            None if options.anonymous_auth != Some(false) => {
                is_unguarded.then(|| PUBLIC_PATHS.map(String::from).to_vec())
            }
            _ => Some(Vec::new()),
        }
    }
}

impl Provider {
    fn from_flags(options: &Options) -> Result<Option<Self>> {
        let Some(url) = options.oidc_issuer_url.clone() else { return Ok(None) };
        let claim = options.oidc_username_claim.as_deref().unwrap_or("sub");
        let prefix = match options.oidc_username_prefix.as_deref().unwrap_or_default() {
            "-" => String::new(),
            "" if claim != "email" => format!("{url}#"),
            given => given.to_owned(),
        };
        let groups_prefix = options.oidc_groups_prefix.as_deref().unwrap_or_default();
        let required = |pair: &String| {
            let (claim, value) = pair.split_once('=').context("--oidc-required-claim takes CLAIM=VALUE")?;
            Ok(ClaimRule { claim: claim.into(), required_value: value.into(), ..ClaimRule::default() })
        };
        let algorithms = options.oidc_signing_algs.clone();
        if let Some(unknown) = algorithms.iter().find(|name| !ALGORITHMS.contains(&name.as_str())) {
            anyhow::bail!("--oidc-signing-algs: {unknown:?} is not one of {}", ALGORITHMS.join(", "));
        }
        let provider = Self {
            issuer: Issuer {
                url,
                certificate_authority: options.oidc_ca_file.as_deref().map(read_text).transpose()?,
                audiences: Vec::from_iter(options.oidc_client_id.clone()),
                ..Issuer::default()
            },
            claim_validation_rules: options.oidc_required_claim.iter().map(required).collect::<Result<_>>()?,
            claim_mappings: ClaimMappings {
                username: Mapping::of_claim(claim, &prefix),
                groups: options.oidc_groups_claim.as_ref().map(|claim| Mapping::of_claim(claim, groups_prefix)),
                ..ClaimMappings::default()
            },
            user_validation_rules: Vec::new(),
            algorithms: if algorithms.is_empty() { vec!["RS256".into()] } else { algorithms },
        };
        provider.check().context("in the --oidc flags")?;
        Ok(Some(provider))
    }

    fn check(&self) -> Result<()> {
        let Issuer { url, discovery_url, audiences, audience_match_policy, .. } = &self.issuer;
        for url in discovery_url.iter().chain([url]) {
            ensure!(url.starts_with("https://"), "the issuer's URL must start with https://, and {url:?} does not");
        }
        ensure!(!audiences.is_empty(), "issuer.audiences needs at least one entry");
        let is_clear =
            audience_match_policy == "MatchAny" || (audience_match_policy.is_empty() && audiences.len() == 1);
        ensure!(is_clear, "issuer.audienceMatchPolicy must be MatchAny");
        self.claim_validation_rules.iter().try_for_each(ClaimRule::check)?;
        self.claim_mappings.check(&self.claim_validation_rules)
    }
}
