//! Fills each Secret of the legacy token type, and deletes it when its ServiceAccount is gone.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use coracle_auth::Auth;
use coracle_client::{Cache, Context, MetaOnly, Queue, Scope};
use coracle_model::resource::{SECRETS, SERVICE_ACCOUNTS};
use coracle_model::{Labels, Meta, ObjectKey};
use futures::FutureExt;
use serde_json::json;

use crate::lookup::{Referrers, own_key};
use crate::plan::{Plan, Write, ask_and_plan};
use crate::views::WithData;

const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";

fn account_of(secret: &Meta) -> ObjectKey {
    ObjectKey::new(&secret.namespace, secret.annotations.get(ACCOUNT_NAME).unwrap_or_default())
}

pub async fn run(context: Context, auth: Option<Arc<Auth>>) {
    let of_type = Scope::default().fields("type=kubernetes.io/service-account-token");
    let (secrets, queue) = (Cache::<WithData>::start(context.caches.client(), SECRETS, of_type), Queue::default());
    queue.follow(&secrets, own_key);
    let by_account = Referrers::new(&secrets, |secret| Some(account_of(&secret.metadata)));
    by_account.follow(&context.cache::<MetaOnly>(SERVICE_ACCOUNTS), &queue);
    ask_and_plan(&context, &secrets, &queue, move |context, secret| {
        let auth = auth.clone();
        async move {
            let Some(auth) = auth else { return Ok(Plan::default()) };
            // Not from the cache, since an account and its Secret are often made together.
            let account = context.client.get_if_exists(SERVICE_ACCOUNTS, &account_of(&secret.metadata)).await?;
            plan(&secret, account, &auth).map(Plan::of)
        }
        .boxed()
    })
    .await;
}

fn plan(secret: &WithData, account: Option<MetaOnly>, auth: &Auth) -> anyhow::Result<Option<Write>> {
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
