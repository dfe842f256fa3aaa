//! CertificateSigningRequest.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_model::human_duration;
use x509_parser::pem::parse_x509_pem;
use x509_parser::prelude::{FromDer, X509CertificationRequest};

use crate::prelude::*;

const VERDICTS: [&str; 2] = ["Approved", "Denied"];
const USAGES: &[&str] = &[
    "any",
    "cert sign",
    "client auth",
    "code signing",
    "content commitment",
    "crl sign",
    "data encipherment",
    "decipher only",
    "digital signature",
    "email protection",
    "encipher only",
    "ipsec end system",
    "ipsec tunnel",
    "ipsec user",
    "key agreement",
    "key encipherment",
    "microsoft sgc",
    "netscape sgc",
    "ocsp signing",
    "s/mime",
    "server auth",
    "signing",
    "timestamping",
];

pub(crate) static SIGNING_REQUESTS: Row = Row {
    short_names: &["csr"],
    subresources: &[Subresource::part("approval"), Subresource::STATUS],
    habits: Habits { main_ignores: &["spec", "status"], ..Habits::USUAL },
    name: PathSegment,
    prepare,
    validate: |request, write| match write.old {
        None => validate_spec(request.at("spec")),
        Some(old) => validate_status(request, old),
    },
    validate_status,
    cells: &[
        NAME,
        AGE,
        Cell::new("SignerName", TextOr("spec.signerName", NONE)),
        Cell::new("Requestor", Text("spec.username")),
        Cell::new("RequestedDuration", With(duration)),
        Cell::new("Condition", With(condition)),
    ],
    fields: &["spec.signerName"],
    ..Row::with_status(resource::CERTIFICATE_SIGNING_REQUESTS, "{}")
};

fn is_verdict(condition: &Value) -> bool {
    VERDICTS.contains(&condition["type"].text())
}

fn prepare(request: &mut Value, write: &Write) {
    let Some(old) = write.old else {
        let requester = json!(write.user);
        return ["username", "uid", "groups", "extra"]
            .iter()
            .for_each(|field| request.place("spec").copy_from(&requester, field));
    };
    let were = old.at("status.conditions");
    if write.part == Part::Status {
        // Only `approval` may give or change a verdict.
        let others = request.at("status.conditions").items().iter().filter(|condition| !is_verdict(condition));
        let conditions: Value =
            were.items().iter().filter(|condition| is_verdict(condition)).chain(others).cloned().collect();
        request.put("status.conditions", Some(conditions).filter(|list| !list.is_blank()));
    }
    for condition in request.items_mut("status.conditions") {
        let was = were.find("type", condition["type"].text());
        condition.fill("lastUpdateTime", json!(write.now));
        condition.fill(
            "lastTransitionTime",
            if was["status"] == condition["status"] { was["lastTransitionTime"].clone() } else { json!(write.now) },
        );
    }
}

/// The contents of the first PEM block, if it has this label.
fn pem_block(encoded: &str, label: &str) -> Option<Vec<u8>> {
    let (_, block) = parse_x509_pem(&STANDARD.decode(encoded).ok()?).ok()?;
    (block.label == label).then_some(block.contents)
}

fn validate_spec(spec: Field) {
    let request = spec.at("request");
    match pem_block(request.text(), "CERTIFICATE REQUEST").map(|der| X509CertificationRequest::from_der(&der).map(drop))
    {
        None => request.invalid("PEM block type must be CERTIFICATE REQUEST"),
        Some(Err(fault)) => request.invalid(format_args!("cannot read the certificate request: {fault}")),
        Some(Ok(())) => {}
    }
    let mut usages = Seen::default();
    spec.at("usages").required().each(|usage| _ = usage.one_of(USAGES).unique(&mut usages));
    let signer = spec.at("signerName").required();
    match signer.text().split_once('/').filter(|(_, path)| !path.contains('/')) {
        Some((domain, path)) => {
            signer.holding(&domain.into()).domain(2);
            signer.max_bytes(571).text_is(path, Subdomain);
        }
        None => {
            _ = signer.must(false, "must be a fully qualified domain and path of the form 'example.com/signer-name'")
        }
    }
    signer.must(
        signer.text() != "kubernetes.io/legacy-unknown",
        "the legacy signerName is not allowed via this API version",
    );
    let seconds = spec.at("expirationSeconds");
    seconds.must(seconds.int() >= 600, "may not specify a duration less than 600 seconds (10 minutes)");
}

fn validate_status(request: Field, old: &Value) {
    let (conditions, mut types) = (request.at("status.conditions"), Seen::default());
    conditions.each(|condition| {
        let kind = condition.at("type").required();
        let is_final = is_verdict(condition.value) || kind.text() == "Failed";
        condition.at("status").required().one_of(if is_final { &["True"] } else { &["False", "True", "Unknown"] });
        kind.unique(&mut types);
        if is_verdict(condition.value) {
            kind.must(
                !VERDICTS.iter().all(|verdict| types.contains(verdict)),
                "Approved and Denied conditions are mutually exclusive",
            );
        }
    });
    for kind in ["Approved", "Denied", "Failed"]
        .iter()
        .filter(|kind| old.at("status.conditions").find("type", kind).is_set() && !types.contains(*kind))
    {
        conditions.forbidden(format_args!("updates may not remove a condition of type {kind:?}"));
    }
    request.changed(old, &["status.certificate"], |certificate| {
        if old.at("status.certificate").is_set() {
            certificate.forbidden("updates may not modify existing certificate content");
        } else if pem_block(certificate.text(), "CERTIFICATE")
            .is_none_or(|der| x509_parser::parse_x509_certificate(&der).is_err())
        {
            certificate.invalid_as("<certificate data>", "must contain at least one CERTIFICATE PEM block");
        }
    });
}

fn duration(request: &Value) -> String {
    request
        .at("spec.expirationSeconds")
        .as_u64()
        .map_or(NONE.into(), |seconds| human_duration(Duration::from_secs(seconds)))
}

fn condition(request: &Value) -> String {
    let has = |kind: &&str| request.at("status.conditions").find("type", kind).is_set();
    let verdict = ["Denied", "Approved"].into_iter().find(has).unwrap_or("Pending");
    joined(
        [verdict]
            .into_iter()
            .chain(Some("Failed").filter(has))
            .chain(request.at("status.certificate").is_set().then_some("Issued")),
        ",",
    )
}
