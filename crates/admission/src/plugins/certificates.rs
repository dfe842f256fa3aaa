//! Who may approve and sign a CertificateSigningRequest, and for whom none may ask.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_model::User;
use coracle_model::json::Read;
use serde_json::{Value, json};
use x509_parser::pem::parse_x509_pem;
use x509_parser::prelude::{FromDer, X509CertificationRequest};

use crate::review::{Review, Verdict};

const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client";

pub(super) async fn approval(review: &Review<'_>, request: &Value) -> Verdict {
    require_on_signer(review, request, "approve").await
}

pub(super) async fn signing(review: &Review<'_>, request: &Value) -> Verdict {
    if request["status"] == review.before()["status"] {
        Ok(())
    } else {
        require_on_signer(review, request, "sign").await
    }
}

async fn require_on_signer(review: &Review<'_>, request: &Value, verb: &str) -> Verdict {
    let signer = review.before().at("spec.signerName").text();
    for name in [signer.to_owned(), format!("{}/*", signer.split('/').next().unwrap_or_default())] {
        let question = json!({"resourceAttributes": {"verb": verb, "group": "certificates.k8s.io", "resource": "signers", "name": name}});
        if review.authorize(review.user, question).await?["allowed"].flag() {
            return Ok(());
        }
    }
    Err(review.forbid(request, format_args!("user not permitted to {verb} requests with signerName {signer:?}")))
}

/// The user that the certificate would authenticate.
pub(super) fn requested_user(request: &Value) -> Option<User> {
    let (_, block) = parse_x509_pem(&STANDARD.decode(request.at("spec.request").text()).ok()?).ok()?;
    let subject = X509CertificationRequest::from_der(&block.contents).ok()?.1.certification_request_info.subject;
    let groups: Result<Vec<_>, _> = subject.iter_organization().map(|group| group.as_str()).collect();
    let name = subject.iter_common_name().last().map_or(Ok(""), |name| name.as_str());
    Some(User::new(name.ok()?, &groups.ok()?))
}

pub(super) fn subject(review: &Review, request: &Value) -> Verdict {
    if request.at("spec.signerName") != CLIENT_SIGNER {
        return Ok(());
    }
    match requested_user(request) {
        None => Err(review.forbid(request, "failed to parse CSR")),
        Some(user) if user.in_group(User::MASTERS) => Err(review
            .forbid(request, format_args!("use of {CLIENT_SIGNER} signer with system:masters group is not allowed"))),
        Some(_) => Ok(()),
    }
}
