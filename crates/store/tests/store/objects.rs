//! Small objects, and writes that must succeed.

use std::sync::Arc;

use coracle_store::{Collection, Draft, Object, Store, Write};

pub fn draft(text: &str) -> Draft {
    Draft { json: format!("@ {text}").into(), version_at: 1, ..Draft::default() }
}

pub async fn put(store: &Store, collection: &Collection, key: &str, draft: Draft) -> Arc<Object> {
    let write = match collection.get(&key.into()) {
        Some(old) => Write::replace(collection, &old, draft),
        None => Write::create(collection, key.into(), draft),
    };
    store.commit(write, Vec::new()).await.expect("the put commits")
}

pub async fn delete(store: &Store, collection: &Collection, key: &str) -> Arc<Object> {
    let old = collection.get(&key.into()).expect("the key exists");
    store.commit(Write::delete(collection, &old, None), Vec::new()).await.expect("the delete commits")
}

/// The key and the text of an object, whose bytes must carry its revision.
pub fn text(object: &Object) -> String {
    let json = String::from_utf8_lossy(&object.json);
    format!("{}{}", object.key, json.strip_prefix(&format!("@{}", object.revision)).expect("its revision"))
}

pub fn texts(objects: &[Arc<Object>]) -> Vec<String> {
    objects.iter().map(|object| text(object)).collect()
}
