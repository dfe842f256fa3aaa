//! `coracle ui`: its flags, and the link that it prints.

use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use coracle_ui::{Door, Place};
use coracle_why::Cluster;
use coracle_why::live::Mirror;

use crate::connection::Connection;
use crate::output::{say, tell};
use crate::throwaway::Signals;

#[derive(Args)]
#[command(mut_arg("namespace", |flag| flag.help("Watch only this namespace [default: all that you may]")))]
pub struct Options {
    #[command(flatten)]
    page: PageOptions,
    /// Send nothing to pods
    #[arg(long)]
    no_requests: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub struct PageOptions {
    /// The page's port on 127.0.0.1 [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Print the link, and start no browser
    #[arg(long)]
    no_open: bool,
}

impl PageOptions {
    pub async fn listen(&self) -> Result<Arc<Door>> {
        Door::open(self.port).await.map(Arc::new)
    }

    /// Prints the link, and opens it.
    pub fn announce(&self, door: &Arc<Door>, place: Place) {
        say(format!("The page is at {}", door.link(&place)));
        // Under sudo, the browser would run as root.
        if !self.no_open && std::env::var_os("SUDO_UID").is_none() {
            let door = door.clone();
            tokio::spawn(async move {
                if let Err(error) = door.show(&place).await {
                    tell(format!("Open that link yourself, since no browser started: {error:#}"));
                }
            });
        }
    }
}

#[tokio::main]
pub async fn run(options: Options) -> Result<()> {
    let cluster = Cluster::new(options.connection.access()?, options.connection.request_timeout())?;
    let mirror = Mirror::new(cluster, options.connection.namespace.clone()).await?;
    let (mut signals, door) = (Signals::catch()?, options.page.listen().await?);
    options.page.announce(&door, Place::default());
    tokio::select! {
        failure = coracle_ui::serve(&door, mirror, !options.no_requests, None) => failure,
        _ = signals.next() => Ok(()),
    }
}
