//! Quantities and selectors, to and from their text.

use coracle_model::{FieldRequirement, FieldSelector, Labels, Quantity, QuantityFormat, Selector};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn quantities_take_their_canonical_form() {
    let cases = [
        ("0.5", "500m"),
        ("1000m", "1"),
        ("1000", "1k"),
        ("1.5Gi", "1536Mi"),
        ("1024Mi", "1Gi"),
        ("0.5Ki", "512"),
        ("0.1Ki", "102400m"),
        ("12e6", "12e6"),
        ("1e2", "100"),
        ("1.5e-3", "1500e-6"),
        ("0Gi", "0"),
        ("-.25", "-250m"),
        ("0.0000000001", "1n"),
        ("100Ei", "9223372036854775807"),
        ("1E", "1E"),
    ];
    for (typed, canonical) in cases {
        assert_eq!(typed.parse::<Quantity>().unwrap().to_string(), canonical, "{typed}");
    }
    let millibytes: Quantity = "128m".parse().unwrap();
    assert_eq!((millibytes.value(), millibytes.milli()), (1, 128));
}

#[test]
fn a_wrong_unit_gets_a_valid_spelling() {
    for (typed, meant) in
        [("256MB", Some("256Mi")), ("1 gib", Some("1Gi")), ("2K", Some("2Ki")), ("junk", None), ("", None)]
    {
        assert_eq!(typed.parse::<Quantity>().unwrap_err().suggestion.as_deref(), meant, "{typed}");
    }
}

#[test]
fn label_selectors_match_by_each_operator() {
    let labels: Labels = [("app", "web"), ("rank", "3")].into_iter().collect();
    let matches = |text: &str| text.parse::<Selector>().unwrap().matches(&labels);
    for text in ["", "app", "!tier", "app == web", "tier!=db", "app in (db, web),rank>2", "app notin (db)", "rank<4"] {
        assert!(matches(text), "{text}");
    }
    for text in ["!app", "app=", "app!=web", "tier in (a)", "rank>3", "app>1"] {
        assert!(!matches(text), "{text}");
    }
    for text in ["a,", "a=b=c", "a in b", "a in (b", "!a=b", "a>b", "a b", "=b"] {
        assert!(text.parse::<Selector>().is_err(), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_quantity_survives_its_text(amount: i64, scale in 0..10_u32, format in 0..3_usize) {
        let format = [QuantityFormat::Decimal, QuantityFormat::Binary, QuantityFormat::Exponent][format];
        let quantity = Quantity::from_nanos(i128::from(amount) * 10_i128.pow(scale), format);
        prop_assert_eq!(quantity.to_string().parse(), Ok(quantity));
    }

    #[test]
    fn any_accepted_quantity_settles(text in "[-+]?[0-9.]{0,50}[eEKMGimné]{0,2}[-+]?[0-9]{0,11}") {
        if let Ok(quantity) = text.parse::<Quantity>() {
            prop_assert_eq!(quantity.to_string().parse(), Ok(quantity));
        }
    }

    #[test]
    fn any_accepted_selector_survives_its_text(text in "(a|b1|é|[=!,()<> ]| in | notin |7){0,8}") {
        if let Ok(selector) = text.parse::<Selector>() {
            prop_assert_eq!(selector.to_string().parse(), Ok(selector));
        }
    }

    #[test]
    fn a_field_selector_keeps_any_value(values in prop::collection::vec(("[a,=\\\\!é]{0,6}", any::<bool>()), 0..4)) {
        let terms = values.into_iter().map(|(value, negated)| FieldRequirement { field: "a.b".into(), value: value.into(), negated });
        let selector = FieldSelector(terms.collect());
        prop_assert_eq!(selector.to_string().parse(), Ok(selector));
    }
}
