//! Gives a certificate a subject byte for byte. rcgen holds one value per attribute, and a user has many groups.

use anyhow::{Context, Result};
use rcgen::{KeyPair, SigningKey};
use x509_parser::prelude::parse_x509_certificate;

/// Signs `draft` again with `subject`, a DER name, in place of its own. Returns PEM.
pub(super) fn replace(draft: &[u8], subject: &[u8], key: &KeyPair) -> Result<String> {
    let (_, parsed) = parse_x509_certificate(draft).context("reading the draft certificate")?;
    let reading = "reading the fields of the draft certificate";
    let outer = fields(draft).context(reading)?;
    let mut inner = fields(parsed.tbs_certificate.as_ref()).context(reading)?;
    // RFC 5280, 4.1: version, serial number, algorithm, issuer, validity, subject, ...
    *inner.get_mut(5).context(reading)? = subject.to_vec();
    let algorithm = outer.get(1).context(reading)?;

    let body = yasna::construct_der(|der| der.write_sequence(|der| inner.iter().for_each(|f| der.next().write_der(f))));
    let signature = key.sign(&body).context("signing the certificate")?;
    let certificate = yasna::construct_der(|der| {
        der.write_sequence(|der| {
            der.next().write_der(&body);
            der.next().write_der(algorithm);
            der.next().write_bitvec_bytes(&signature, signature.len() * 8);
        });
    });
    let unix_lines = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    Ok(pem::encode_config(&pem::Pem::new("CERTIFICATE", certificate), unix_lines))
}

fn fields(sequence: &[u8]) -> Option<Vec<Vec<u8>>> {
    yasna::parse_der(sequence, |der| der.collect_sequence_of(|field| field.read_der())).ok()
}
