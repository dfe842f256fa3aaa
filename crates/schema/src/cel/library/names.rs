//! `format.dns1123Label().validate(text)` and its like.

use coracle_model::names::{is_dns_label, is_dns_subdomain, is_label_value, is_qualified_name};

use super::Answer;
use crate::cel::value::{Budget, Text, Val};
use crate::formats;

fn test_for(format: &str) -> Option<fn(&str) -> bool> {
    match format {
        "dns1123Label" | "dns1123LabelPrefix" => Some(is_dns_label),
        "dns1123Subdomain" | "dns1123SubdomainPrefix" => Some(is_dns_subdomain),
        "dns1035Label" | "dns1035LabelPrefix" => {
            Some(|text| is_dns_label(text) && text.starts_with(char::is_alphabetic))
        }
        "qualifiedName" => Some(is_qualified_name),
        "labelValue" => Some(is_label_value),
        "uri" | "uuid" | "byte" | "date" | "datetime" => formats::test_for(format),
        _ => None,
    }
}

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>], _: &mut Budget) -> Answer<'a> {
    let named = |name: &str| test_for(name).map(|_| Val::Format(Text::Made(name.into())));
    Ok(match (name, arguments) {
        ("format.named", [Val::String(name)]) => Some(Val::optional(named(name))),
        ("validate", [Val::Format(format), Val::String(text)]) => {
            // More will follow a prefix, so it may end in a dash.
            let completed =
                text.strip_suffix('-').filter(|_| format.ends_with("Prefix")).map(|stem| format!("{stem}a"));
            let is_valid = test_for(format).is_some_and(|test| test(completed.as_deref().unwrap_or(text)));
            let faults = (!is_valid).then(|| Val::list([Val::text(format!("must be a valid {}", &**format))]));
            Some(Val::optional(faults))
        }
        (_, []) => name.strip_prefix("format.").and_then(named),
        _ => None,
    })
}
