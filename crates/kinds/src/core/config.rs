//! ConfigMap and Secret.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::prelude::*;

const MOST_BYTES: usize = 1 << 20;

pub(crate) static CONFIG_MAPS: Row = Row {
    short_names: &["cm"],
    validate: validate_config_map,
    validate_change: |map, old| frozen(map, old, &["data", "binaryData"]),
    cells: &[
        NAME,
        Cell::new("Data", Raw(|map| (map["data"].entries().count() + map["binaryData"].entries().count()).into()))
            .reading(&["data.[]", "binaryData.[]"]),
        AGE,
    ],
    ..Row::of(resource::CONFIG_MAPS)
};

pub(crate) static SECRETS: Row = Row {
    defaults: secret_defaults,
    validate: validate_secret,
    validate_change: |secret, old| {
        secret.immutable(old, &["type"]);
        frozen(secret, old, &["data"]);
    },
    cells: &[NAME, Cell::new("Type", Text("type")), Cell::new("Data", Count("data")).typed("string"), AGE],
    fields: &["type"],
    ..Row::of(resource::SECRETS)
};

fn decoded_length(encoded: &str) -> usize {
    encoded.trim_end_matches('=').len() * 3 / 4
}

/// Checks the keys, and gives the size of the values.
fn entries(map: Field, length: fn(&str) -> usize) -> usize {
    map.entries().inspect(|(key, entry)| entry.text_is(key, ConfigKey)).map(|(_, entry)| length(entry.text())).sum()
}

fn validate_config_map(map: Field, _: &Write) {
    let (data, binary) = (map.at("data"), map.at("binaryData"));
    for (key, entry) in data.entries().filter(|(key, _)| binary.value[key].is_set()) {
        entry.invalid_as(key, "duplicate of key present in binaryData");
    }
    if entries(data, str::len) + entries(binary, decoded_length) > MOST_BYTES {
        map.key("").too_long(MOST_BYTES);
    }
}

fn frozen(object: Field, old: &Value, contents: &[&str]) {
    if old["immutable"].flag() {
        let refuse = |field: Field| field.forbidden("field is immutable when `immutable` is set");
        object.changed(old, &["immutable"], refuse);
        object.changed(old, contents, refuse);
    }
}

fn secret_defaults(secret: &mut Value) {
    secret.fill("type", "Opaque");
    for (key, text) in secret.remove("stringData").entries() {
        secret.place("data").map_mut().insert(key.into(), STANDARD.encode(text.text()).into());
    }
}

fn validate_secret(secret: Field, _: &Write) {
    let data = secret.at("data");
    if entries(data, decoded_length) > MOST_BYTES {
        data.too_long(MOST_BYTES);
    }
    let json_in = |key| {
        let entry = data.key(key).present("");
        let parsed = serde_json::from_slice::<Value>(&STANDARD.decode(entry.text()).unwrap_or_default());
        if entry.is_set() && !parsed.is_ok_and(|config| config.is_object() || config.is_null()) {
            entry.invalid_as("<secret contents redacted>", "must hold a JSON object");
        }
    };
    match secret.at("type").text() {
        "kubernetes.io/service-account-token" => {
            _ = secret.at("metadata.annotations").key("kubernetes.io/service-account.name").required()
        }
        "kubernetes.io/dockercfg" => json_in(".dockercfg"),
        "kubernetes.io/dockerconfigjson" => json_in(".dockerconfigjson"),
        "kubernetes.io/basic-auth" if data.count_of(&["username", "password"]) == 0 => {
            data.key("username").missing("");
            data.key("password").missing("");
        }
        "kubernetes.io/ssh-auth" => _ = data.key("ssh-privatekey").required(),
        "kubernetes.io/tls" => {
            let parts =
                [("tls.crt", "certificate"), ("tls.key", "key")].map(|(key, role)| (data.key(key).present(""), role));
            let is_pem = |entry: &Field| {
                STANDARD.decode(entry.text()).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains("-----BEGIN "))
            };
            if let Some((_, role)) = parts.iter().find(|(entry, _)| !is_pem(entry)) {
                secret.warn_plainly(&format_args!("tls: failed to find any PEM data in {role} input"));
            }
        }
        _ => {}
    }
}
