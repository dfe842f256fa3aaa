//! The expression language.

use serde_json::{Value, json};

use super::with_server_stack;
use crate::cel::{Access, Decision, Error, Program, Scope};

fn run(source: &str) -> Result<Value, Error> {
    let object =
        json!({"name": "web", "count": 3, "none": null, "labels": {"a/b": "c", "x-y": "z"}, "list": [3, 1, 2]});
    let program = Program::compile(source, &["object"]).map_err(Error::Failed)?;
    let mut scope = Scope::new();
    scope.bind("object", &object);
    scope.evaluate(&program)
}

#[test]
fn every_line_is_true() {
    for source in include_str!("cel_truths.txt").lines() {
        assert_eq!(run(source), Ok(json!(true)), "{source}");
    }
}

#[test]
fn mistakes_are_named() {
    for (source, cause) in [
        ("1 +", "<input>:1:4: Syntax error"),
        ("'a", "token recognition error"),
        ("objet.name", "undeclared reference to 'objet'"),
        ("object.name.shout()", "undeclared reference to 'shout'"),
        ("1 + 'a'", "no matching overload for '_+_' applied to '(int, string)'"),
        ("'a'.startsWith(1)", "no matching overload for 'startsWith'"),
        ("'a'.matches('(')", "error parsing regexp"),
        ("has(object)", "invalid argument to has() macro"),
        ("object.missing", "no such key: missing"),
        ("object.name + 1", "no such overload"),
        ("object.list[3]", "index out of bounds: 3"),
        ("9223372036854775807 + 1", "integer overflow"),
        ("1 / (object.count - 3)", "division by zero"),
        ("object.missing || false", "no such key"),
        ("[].min()", "empty list"),
        ("'é'.substring(2)", "index out of range"),
        ("duration('9999999999999999999h')", "conversion error"),
        ("ip('::ffff:1.2.3.4')", "conversion error"),
    ] {
        let refusal = run(source).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{source}: {refusal}");
    }
}

#[test]
fn time_and_memory_are_bounded() {
    let doubling = |seed: &str, step: &str| format!("[{seed}]{}.size() > 0", format!(".map(x, {step})").repeat(60));
    for source in [
        "lists.range(1000).all(a, lists.range(1000).all(b, a + b >= 0)) || true".to_owned(),
        "lists.range(9000000000000).size() > 0".to_owned(),
        doubling("'x'", "x + x"),
        doubling("[1]", "x + x"),
        doubling("'xx'", "x.replace('', x)"),
        doubling("dyn([1])", "[x, x]").replace(".size() > 0", ""),
    ] {
        assert_eq!(run(&source), Err(Error::TooCostly), "{source}");
    }
    let program = Program::compile("lists.range(900000).size() > 0", &[]).unwrap();
    let mut scope = Scope::new();
    let outcomes: Vec<_> = (0..12).map(|_| scope.holds(&program)).collect();
    assert_eq!((&outcomes[10], &outcomes[11]), (&Ok(true), &Err(Error::OutOfBudget)));
}

#[test]
fn nesting_is_bounded() {
    with_server_stack(|| {
        assert_eq!(run(&format!("{}1{}", "(".repeat(200), ")".repeat(200))), Ok(json!(1)));
        assert_eq!(run(&format!("true{}", " && object.count == 3".repeat(2000))), Ok(json!(true)));
        for (start, repeated) in [("", "("), ("", "!"), ("1", "+1"), ("object", ".a"), ("", "true?1:"), ("", "[")] {
            let refusal = run(&(start.to_owned() + &repeated.repeat(10_000))).unwrap_err();
            assert!(refusal.to_string().contains("recursion limit"), "{repeated}");
        }
        let wrap = format!(".map(x, {}x{})", "[".repeat(100), "]".repeat(100));
        assert!(run(&format!("[1]{}", wrap.repeat(100))).unwrap_err().to_string().contains("nests too deeply"));
    });
}

#[test]
fn variables_are_lazy_and_the_authorizer_is_asked() {
    let compile = |source| Program::compile(source, &["variables", "authorizer"]).unwrap();
    let variables = [("broken", "1 / 0"), ("two", "1 + 1"), ("four", "variables.two * 2"), ("own", "variables.own")];
    let variables = variables.map(|(name, source)| (name.to_owned(), compile(source)));
    let decide = |access: &Access| Decision {
        allowed: access.verb == "get",
        reason: format!("{}/{} {:?}", access.resource, access.name, access.service_account),
        error: None,
    };
    let programs = [
        "variables.four == 4 && authorizer.requestResource.check('get').reason() == 'nodes/ None'",
        "!authorizer.serviceAccount('ns', 'sa').group('').resource('pods').name('p').check('delete').allowed()",
        "variables.own",
    ]
    .map(compile);
    let mut scope = Scope::new();
    scope.bind_variables(&variables);
    scope.bind_authorizer(&decide, Access { resource: "nodes".into(), ..Access::default() });
    assert_eq!((scope.holds(&programs[0]), scope.holds(&programs[1])), (Ok(true), Ok(true)));
    assert!(scope.holds(&programs[2]).unwrap_err().to_string().contains("no such key: own"));
}
