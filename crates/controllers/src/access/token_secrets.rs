//! Fills each Secret of the legacy token type, and deletes it when its ServiceAccount is gone.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use coracle_auth::Auth;
use coracle_client::{Cache, Context, MetaOnly, Next, Queue, Scope, view};
use coracle_model::resource::{SECRETS, SERVICE_ACCOUNTS};
use coracle_model::{Labels, Meta, ObjectKey};
use serde::Deserialize;
use serde_json::json;

use crate::plan::{WORKERS, Write};

const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";

#[derive(Deserialize)]
struct Secret {
    metadata: Meta,
    #[serde(default)]
    data: Labels,
}

view!(Secret);

impl Secret {
    fn account(&self) -> ObjectKey {
        ObjectKey::new(&self.metadata.namespace, self.metadata.annotations.get(ACCOUNT_NAME).unwrap_or_default())
    }
}

pub async fn run(context: Context, auth: Option<Arc<Auth>>) {
    let of_type = Scope::default().fields("type=kubernetes.io/service-account-token");
    let (secrets, queue) = (Cache::<Secret>::start(context.caches.client(), SECRETS, of_type), Queue::default());
    let by_account = secrets.index(|secret| vec![secret.account().to_string().into()]);
    queue.follow(&context.cache::<MetaOnly>(SERVICE_ACCOUNTS), move |account| {
        by_account.get(&account.metadata.key().to_string()).into_iter().map(|secret| secret.metadata.key())
    });
    let client = context.client.clone();
    let reconcile = move |secret: Arc<Secret>| {
        let (client, auth) = (client.clone(), auth.clone());
        async move {
            // Not from the cache, since an account and its Secret are often made together.
            let account = client.get_if_exists::<MetaOnly>(SERVICE_ACCOUNTS, &secret.account()).await?;
            if let Some(write) = auth.map(|auth| plan(&secret, account, &auth)).transpose()?.flatten() {
                client.call(write.request).await?;
            }
            Ok(Next::Idle)
        }
    };
    context.reconcile_each(&secrets, &queue, WORKERS, reconcile).await;
}

fn plan(secret: &Secret, account: Option<MetaOnly>, auth: &Auth) -> anyhow::Result<Option<Write>> {
    let is_its_own = |account: &Meta| {
        secret.metadata.annotations.get(ACCOUNT_UID).is_none_or(|uid| uid.is_empty() || account.uid == uid)
    };
    let Some(account) = account.map(|account| account.metadata).filter(is_its_own) else {
        return Ok((!secret.metadata.is_deleting()).then(|| Write::delete(SECRETS, &secret.metadata)));
    };
    let token = match secret.data.get("token").filter(|token| !token.is_empty()) {
        Some(token) => token.to_owned(),
        None => BASE64_STANDARD.encode(auth.legacy_token(&account, &secret.metadata.name)?),
    };
    let [authority, namespace] = [auth.pki().ca_pem(), &account.namespace].map(|text| BASE64_STANDARD.encode(text));
    let data = Labels::from_iter([("token", token), ("ca.crt", authority), ("namespace", namespace)]);
    let patch = json!({"metadata": {"annotations": {ACCOUNT_UID: account.uid}}, "data": data});
    Ok((!secret.data.contains_all(&data)).then(|| Write::patch(SECRETS, &secret.metadata, patch)))
}
