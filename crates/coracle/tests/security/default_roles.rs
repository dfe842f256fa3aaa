//! Each default role against each verb and kind. `cargo xtask roles` records upstream's answers.
//!
//! That is some 60,000 questions, so the server runs inside the test.

use std::collections::HashSet;
use std::sync::Arc;

use coracle_api::{Api, Config};
use coracle_auth::{Access, Auth, Options, Pki, loop_user};
use coracle_client::{Caches, Context};
use coracle_controllers::{LOOPS, Settings};
use coracle_model::User;
use coracle_model::resource::ROLE_BINDINGS;
use serde_json::json;

const ANSWERS: &str = include_str!("default_roles.txt");

#[tokio::test]
async fn the_default_roles_allow_what_upstreams_do_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let auth = Auth::new(Arc::new(Pki::open(&folder.path().join("pki")).unwrap()), &Options::default()).unwrap();
    let config = Config {
        store_dir: folder.path().join("store"),
        etcd: None,
        give_back_memory: || {},
        auth: auth.clone(),
        service_cidr: "10.96.0.0/16".parse().unwrap(),
        advertise: "10.244.0.1:6443".parse().unwrap(),
        options: coracle_api::Options::default(),
    };
    let api = Api::start(config).await.unwrap();
    let admin = api.client(User::new("admin", &[User::MASTERS]));
    let caches = Caches::new(admin.clone());
    auth.start(admin.clone(), &caches).await.unwrap();
    let aggregation = LOOPS.iter().find(|row| row.name == "clusterrole-aggregation").unwrap();
    let context = Context::new(aggregation.component, api.client(loop_user(aggregation.account)), &caches);
    tokio::spawn((aggregation.run)(context, &Settings::default()));

    let mut blocks = ANSWERS.split("\nrole ");
    let heading = blocks.next().unwrap();
    let listed =
        |name| heading.lines().find_map(|line| line.strip_prefix(name)).unwrap().split(' ').collect::<Vec<_>>();
    let (verbs, kinds) = (listed("verbs "), listed("kinds "));
    assert!(verbs.len() >= 8 && kinds.len() > 90 && blocks.clone().count() > 70);
    for block in blocks {
        let mut lines = block.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let [kind, name, namespace] = lines.next().unwrap()[..] else { panic!("{block}") };
        let allowed: HashSet<_> =
            lines.flat_map(|words| itertools::iproduct!(words[0].split(','), words.into_iter().skip(1))).collect();
        let user = User { name: format!("holder of {name} in {namespace}").into(), ..User::default() };
        let subjects = json!([{"kind": "User", "name": user.name}]);
        let binding = json!({"metadata": {"generateName": "test-"}, "roleRef": {"kind": kind, "name": name}, "subjects": subjects});
        admin.create(ROLE_BINDINGS, namespace, binding).await.unwrap();

        // The binding, and the rules of an aggregated role, arrive through watches.
        let deadline = tokio::time::Instant::now() + coracle_testkit::patience();
        for (verb, kind) in
            itertools::iproduct!(verbs.iter().copied(), kinds.iter().copied()).filter(|asked| allowed.contains(asked))
        {
            while !auth.allows(&access(&user, verb, kind, namespace)).await {
                assert!(tokio::time::Instant::now() < deadline, "{name} should allow {verb} {kind}");
                tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            }
        }
        for (verb, kind) in
            itertools::iproduct!(verbs.iter().copied(), kinds.iter().copied()).filter(|asked| !allowed.contains(asked))
        {
            assert!(!auth.allows(&access(&user, verb, kind, namespace)).await, "{name} should refuse {verb} {kind}");
        }
    }
}

/// `kind` is like `deployments.apps/scale`.
fn access<'a>(user: &'a User, verb: &'a str, kind: &'a str, namespace: &'a str) -> Access<'a> {
    let (whole, subresource) = kind.split_once('/').unwrap_or((kind, ""));
    let (resource, group) = whole.split_once('.').unwrap_or((whole, ""));
    Access { verb, group, resource, subresource, namespace, ..Access::new(user) }
}
