//! Where a store is kept: a folder, or an etcd on a sealed host.

use coracle_store::{Collection, Etcd, Limits, Snapshot, Store};
use coracle_testkit::{self as testkit, Host};
use tempfile::TempDir;

pub enum Place {
    Folder(TempDir),
    Etcd(Box<Members>),
}

pub struct Members {
    pub etcd: Etcd,
    pub running: Vec<testkit::Etcd>,
    pub host: Host,
}

impl Members {
    pub async fn start(count: usize, flags: &[&str]) -> Self {
        let host = Host::sealed();
        let running = testkit::Etcd::cluster(&vec![&host; count], flags);
        let urls = running.iter().map(|member| member.url.clone()).collect();
        let etcd = Etcd { urls, tls: None, prefix: "/test".into() };
        assert_eq!(etcd.found(b"first").await.expect("a cluster"), b"first");
        Self { etcd, running, host }
    }

    pub async fn open(&self, limits: Limits) -> (Store, Collection) {
        with_pods(Store::connect(&self.etcd, limits).await.expect("the store opens"))
    }
}

pub fn with_pods(store: Store) -> (Store, Collection) {
    let pods = store.collection("pods");
    (store, pods)
}

impl Place {
    pub async fn embedded() -> Self {
        Self::Folder(tempfile::tempdir().expect("a temporary folder"))
    }

    pub async fn etcd() -> Self {
        Self::Etcd(Box::new(Members::start(1, &[]).await))
    }

    pub async fn open(&self) -> (Store, Collection) {
        self.open_with(Limits::default()).await
    }

    pub async fn open_with(&self, limits: Limits) -> (Store, Collection) {
        match self {
            Self::Folder(dir) => with_pods(Store::open(dir.path(), limits).expect("the store opens")),
            Self::Etcd(members) => members.open(limits).await,
        }
    }

    pub async fn snapshot(&self) -> Snapshot {
        let snapshot = match self {
            Self::Folder(dir) => Snapshot::of_folder(dir.path()),
            Self::Etcd(members) => Snapshot::of_etcd(&members.etcd).await,
        };
        snapshot.expect("a snapshot")
    }

    pub async fn restore(&mut self, snapshot: &Snapshot) {
        let restored = match self {
            Self::Folder(dir) => snapshot.restore_to_folder(dir.path()),
            Self::Etcd(members) => {
                members.etcd.prefix += "/restored";
                snapshot.restore_to_etcd(&members.etcd, b"").await
            }
        };
        restored.expect("a restore");
    }
}
