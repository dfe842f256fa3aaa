//! The texts that stand for bytes, times and quantities, and the one spelling that each is stored in.

use std::borrow::Cow;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::Simd;
use base64::engine::general_purpose::PAD;
use coracle_model::{Quantity, Str};
use jiff::Timestamp;
use serde_json::Value;

static BASE64: LazyLock<Simd> = LazyLock::new(|| Simd::standard(PAD.with_decode_allow_trailing_bits(true)));

/// Go's zero time, `0001-01-01T00:00:00Z`, which stands for none.
const NO_TIME: i64 = -62_135_596_800;

pub(super) fn to_base64(bytes: &[u8]) -> String {
    BASE64.encode(bytes)
}

/// Like Go, this skips line breaks.
pub(crate) fn from_base64(text: &str) -> Result<Vec<u8>, String> {
    let is_wrapped = memchr::memchr2(b'\r', b'\n', text.as_bytes()).is_some();
    let text = if is_wrapped { Cow::Owned(text.replace(['\r', '\n'], "")) } else { Cow::Borrowed(text) };
    // The text may be a secret, so the error tells only where.
    BASE64.decode(text.as_bytes()).map_err(|_| {
        let good = text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(byte)).count();
        format!("illegal base64 data at input byte {}", if good == text.len() { good / 4 * 4 } else { good })
    })
}

/// RFC 3339 only, where `jiff` also takes other forms of ISO 8601.
pub(crate) fn from_rfc3339(text: &str) -> Option<Timestamp> {
    let is_shaped = matches!(text.as_bytes().get(10..17), Some([b'T', _, _, b':', _, _, b':']))
        && matches!(text.as_bytes(), [.., b'Z'] | [.., b'+' | b'-', _, _, b':', _, _]);
    text.parse().ok().filter(|_| is_shaped)
}

pub(super) fn time_value(time: Timestamp, micros: bool) -> Value {
    match time.as_second() {
        NO_TIME => Value::Null,
        _ if micros => format!("{time:.6}").into(),
        _ => format!("{time:.0}").into(),
    }
}

pub(super) fn canonical_time(value: &mut Value, micros: bool) -> Result<(), String> {
    let text = value.as_str().unwrap_or_default();
    let time = from_rfc3339(text).ok_or_else(|| format!("parsing time {text:?}: write it as 2006-01-02T15:04:05Z"))?;
    let is_canonical = !micros && text.len() == "2006-01-02T15:04:05Z".len() && time.as_second() != NO_TIME;
    if !is_canonical {
        *value = time_value(time, micros);
    }
    Ok(())
}

pub(super) fn canonical_quantity(value: &mut Value) -> Result<(), String> {
    let text = value.as_str().map_or_else(|| Cow::Owned(value.to_string()), Cow::Borrowed);
    let quantity: Quantity = text.trim().parse().map_err(|cause| format!("{value} is not a quantity: {cause}"))?;
    let mut canonical = Str::default();
    std::fmt::Write::write_fmt(&mut canonical, format_args!("{quantity}")).map_err(|cause| cause.to_string())?;
    if value.as_str() != Some(&canonical) {
        *value = canonical.as_str().into();
    }
    Ok(())
}
