//! The flags, named as kube-apiserver's are.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use coracle_model::duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, serde::Deserialize)]
#[value(rename_all = "verbatim")]
pub enum Mode {
    Node,
    #[value(name = "RBAC")]
    #[serde(rename = "RBAC")]
    Rbac,
    #[value(name = "ABAC")]
    #[serde(rename = "ABAC")]
    Abac,
    Webhook,
    AlwaysAllow,
    AlwaysDeny,
}

#[derive(Args, Clone, Debug, Default)]
#[group(id = "auth")]
#[command(next_help_heading = "Authentication and authorization")]
pub struct Options {
    /// The files of a certificate and its key to serve, in place of one from the cluster's CA.
    #[arg(skip)]
    pub serving_files: Option<(PathBuf, PathBuf)>,
    /// Also accept client certificates from these CAs
    #[arg(long, value_name = "FILE")]
    pub client_ca_file: Option<PathBuf>,
    /// Treat a request with no credentials as system:anonymous [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub anonymous_auth: Option<bool>,
    /// A CSV file of tokens: token,user,uid,"group1,group2"
    #[arg(long, value_name = "FILE")]
    pub token_auth_file: Option<PathBuf>,

    /// The issuer of ServiceAccount tokens; further ones are only accepted [default: https://kubernetes.default.svc]
    #[arg(long, value_name = "URL")]
    pub service_account_issuer: Vec<String>,
    /// Sign ServiceAccount tokens with this key in place of the cluster's own
    #[arg(long, value_name = "FILE")]
    pub service_account_signing_key_file: Option<PathBuf>,
    /// Also accept ServiceAccount tokens that these keys signed
    #[arg(long, value_name = "FILE")]
    pub service_account_key_file: Vec<PathBuf>,
    /// Where the issuer's discovery document says that its keys are [default: ISSUER/openid/v1/jwks]
    #[arg(long, value_name = "URL")]
    pub service_account_jwks_uri: Option<String>,
    /// Shorten longer token requests to this
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub service_account_max_token_expiration: Option<Duration>,
    /// Let the token that every pod mounts last a year, for clients that read it once [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub service_account_extend_token_expiration: Option<bool>,
    /// The audiences of tokens that the API accepts [default: the issuers]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub api_audiences: Vec<String>,

    /// An AuthenticationConfiguration file, in place of the --oidc flags
    #[arg(long, value_name = "FILE", conflicts_with = "oidc_issuer_url")]
    pub authentication_config: Option<PathBuf>,
    /// The https URL of an OpenID provider whose ID tokens are accepted
    #[arg(long, value_name = "URL", requires = "oidc_client_id")]
    pub oidc_issuer_url: Option<String>,
    /// The audience that ID tokens must have
    #[arg(long, value_name = "ID", requires = "oidc_issuer_url")]
    pub oidc_client_id: Option<String>,
    /// The CA of the provider [default: the machine's roots]
    #[arg(long, value_name = "FILE", requires = "oidc_issuer_url")]
    pub oidc_ca_file: Option<PathBuf>,
    /// The claim that names the user [default: sub]
    #[arg(long, value_name = "CLAIM", requires = "oidc_issuer_url")]
    pub oidc_username_claim: Option<String>,
    /// Put before each user's name, or - for nothing [default: ISSUER#, unless the claim is email]
    #[arg(long, value_name = "PREFIX", requires = "oidc_issuer_url", allow_hyphen_values = true)]
    pub oidc_username_prefix: Option<String>,
    /// The claim that lists the user's groups
    #[arg(long, value_name = "CLAIM", requires = "oidc_issuer_url")]
    pub oidc_groups_claim: Option<String>,
    /// Put before each group's name
    #[arg(long, value_name = "PREFIX", requires = "oidc_issuer_url")]
    pub oidc_groups_prefix: Option<String>,
    /// A claim that ID tokens must have
    #[arg(long, value_name = "CLAIM=VALUE", requires = "oidc_issuer_url")]
    pub oidc_required_claim: Vec<String>,
    /// The signing algorithms that are accepted [default: RS256]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "oidc_issuer_url")]
    pub oidc_signing_algs: Vec<String>,

    /// A kubeconfig file for a service that answers TokenReviews
    #[arg(long, value_name = "FILE")]
    pub authentication_token_webhook_config_file: Option<PathBuf>,
    /// How long its answers are kept [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub authentication_token_webhook_cache_ttl: Option<Duration>,
    /// The version of TokenReview that it gets [default: v1beta1]
    #[arg(long, value_name = "VERSION", value_parser = ["v1", "v1beta1"])]
    pub authentication_token_webhook_version: Option<String>,

    /// The CA of front proxies, whose headers name the user
    #[arg(long, value_name = "FILE")]
    pub requestheader_client_ca_file: Option<PathBuf>,
    /// The common names that a front proxy may have [default: any]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub requestheader_allowed_names: Vec<String>,
    /// The headers that name the user, such as X-Remote-User
    #[arg(long, value_name = "HEADERS", value_delimiter = ',')]
    pub requestheader_username_headers: Vec<String>,
    /// The headers that hold the user's uid, such as X-Remote-Uid
    #[arg(long, value_name = "HEADERS", value_delimiter = ',')]
    pub requestheader_uid_headers: Vec<String>,
    /// The headers that name the groups, such as X-Remote-Group
    #[arg(long, value_name = "HEADERS", value_delimiter = ',')]
    pub requestheader_group_headers: Vec<String>,
    /// The prefixes of headers with extra facts, such as X-Remote-Extra-
    #[arg(long, value_name = "PREFIXES", value_delimiter = ',')]
    pub requestheader_extra_headers_prefix: Vec<String>,

    /// The authorizers, in the order that they are asked [default: Node,RBAC]
    #[arg(long, value_name = "MODES", value_delimiter = ',')]
    pub authorization_mode: Vec<Mode>,
    /// An AuthorizationConfiguration file, in place of --authorization-mode
    #[arg(long, value_name = "FILE", conflicts_with_all = ["authorization_mode", "authorization_webhook_config_file"])]
    pub authorization_config: Option<PathBuf>,
    /// For ABAC: a file with one JSON policy on each line
    #[arg(long, value_name = "FILE")]
    pub authorization_policy_file: Option<PathBuf>,
    /// For Webhook: a kubeconfig file for a service that answers SubjectAccessReviews
    #[arg(long, value_name = "FILE")]
    pub authorization_webhook_config_file: Option<PathBuf>,
    /// How long its permissions are kept [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub authorization_webhook_cache_authorized_ttl: Option<Duration>,
    /// How long its refusals are kept [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub authorization_webhook_cache_unauthorized_ttl: Option<Duration>,
    /// The version of SubjectAccessReview that it gets [default: v1beta1]
    #[arg(long, value_name = "VERSION", value_parser = ["v1", "v1beta1"])]
    pub authorization_webhook_version: Option<String>,
}
