//! `coracle token`: makes, lists and deletes the tokens with which machines join.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand};
use coracle_auth::nodes::{JoinToken, TOKEN_NAMESPACE, TOKEN_TYPE};
use coracle_client::{Access, Client, Https, Kubeconfig, Scope, Whole, ignore_not_found, tls};
use coracle_model::resource::{ENDPOINT_SLICES, SECRETS};
use coracle_model::{Time, positive_duration};
use serde_json::json;

use crate::folder::Location;
use crate::join::{api_slice, servers_in};
use crate::output::{say, tell};
use crate::up::welcome::Description;

const LONGEST_LIFE: Duration = Duration::from_secs(365 * 24 * 3600);
pub const NEEDS_HOST_NETWORK: &str = "this cluster runs on one machine, and takes no worker: run `coracle down`, which \
     keeps its data, and start it again with --host-network";

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    location: Location,
    /// Reach the cluster by this file, in place of its data folder
    #[arg(long, value_name = "FILE", global = true)]
    kubeconfig: Option<PathBuf>,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Print a new token. Any number of machines can join with it until it expires
    Create {
        /// How long it lasts, up to a year
        #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = life)]
        ttl: Duration,
    },
    /// List the tokens that are still valid, without their secrets
    #[command(alias = "ls")]
    List,
    /// Revoke a token. Nodes that joined with it stay
    Delete {
        /// The token, or its first six characters
        token: String,
    },
}

fn life(text: &str) -> Result<Duration, &'static str> {
    Some(positive_duration(text)?).filter(|life| *life <= LONGEST_LIFE).ok_or("it must be at most 8760h")
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(options: Options) -> Result<()> {
    let path = options.kubeconfig.map_or_else(|| anyhow::Ok(options.location.existing()?.kubeconfig()), Ok)?;
    let access = Kubeconfig::load(Some(&path))?.access(None, None, None)?;
    let client = Https::new(&access)?.client();
    match options.action {
        Action::Create { ttl } => create(&client, &access, ttl).await,
        Action::List => {
            say("ID      EXPIRES");
            for secret in tokens(&client).await?.iter().filter(|secret| !JoinToken::has_expired(&secret.value)) {
                let field = |name| JoinToken::field(&secret.value, name);
                say(format!(
                    "{}  {}",
                    field("token-id").unwrap_or_default(),
                    field("expiration").unwrap_or("never".into())
                ));
            }
            Ok(())
        }
        Action::Delete { token } => {
            let id: String = token.chars().take(6).collect();
            let deleted = ignore_not_found(client.delete_with(SECRETS, &JoinToken::secret_key(&id), json!({})).await);
            deleted?.map(drop).with_context(|| format!("no token has the id {id:?}: see `coracle token list`"))
        }
    }
}

async fn tokens(client: &Client) -> Result<Vec<Whole>> {
    let scope = Scope::namespace(TOKEN_NAMESPACE).fields(format!("type={TOKEN_TYPE}"));
    client.list(SECRETS, &scope).await.context("listing the tokens")
}

async fn create(client: &Client, access: &Access, life: Duration) -> Result<()> {
    let Some(description) = Description::read(client).await? else { bail!(NEEDS_HOST_NETWORK) };
    let servers =
        client.get_if_exists(ENDPOINT_SLICES, &api_slice()).await?.as_ref().map(servers_in).unwrap_or_default();
    // The description outlasts a start with the flag.
    let server =
        servers.iter().find(|server| !description.pod_cidr.contains(server.ip())).context(NEEDS_HOST_NETWORK)?;
    let authorities = tls::certificates(access.authority.as_deref().unwrap_or_default())?;
    let token = JoinToken::new(authorities.first().context("the kubeconfig has no certificate authority to pin")?)?;
    for old in tokens(client).await?.iter().filter(|secret| JoinToken::has_expired(&secret.value)) {
        ignore_not_found(client.delete(SECRETS, &old.metadata).await).context("deleting an expired token")?;
    }
    let expires = Time::now().plus_seconds(life.as_secs().max(1).cast_signed());
    client.create(SECRETS, TOKEN_NAMESPACE, token.secret(expires)).await.context("storing the token")?;
    say(token.reveal());
    tell(format!("Until {expires}, run this as root on each worker:\n  coracle join https://{server} --token TOKEN"));
    Ok(())
}
