//! Keeps the manual and the examples true to the commands and their flags.

use std::collections::BTreeMap;

use coracle_testkit::Host;

const GUIDES: [&str; 6] = [
    "README.md",
    "docs/commands.md",
    "docs/getting-started.md",
    "docs/migrating.md",
    "docs/upstream-components.md",
    "examples/github-actions.yaml",
];

fn host() -> Host {
    Host::sealed().with_env("TOP", concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

/// The help of every command that `command` leads to, by its words.
fn helps(host: &Host, command: &str) -> BTreeMap<String, String> {
    let help = host.sh(&format!("{command} --help"));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    let mut all: BTreeMap<_, _> = names.flat_map(|name| helps(host, &format!("{command} {name}"))).collect();
    all.insert(command.into(), help);
    all
}

#[test]
fn the_manual_lists_every_command_and_flag() {
    let differences = host().sh(r#"cp "$TOP/docs/commands.md" page; "$TOP/scripts/describe-commands" "$CORACLE" page
        diff "$TOP/docs/commands.md" page || true"#);
    assert!(differences.is_empty(), "run `scripts/describe-commands target/debug/coracle`:\n{differences}");
}

#[test]
fn every_command_has_examples_and_they_and_the_guides_use_flags_that_exist() {
    let host = host();
    let helps = helps(&host, "coracle");
    let mut texts = GUIDES.map(|guide| host.sh(&format!("cat \"$TOP/{guide}\""))).to_vec();
    for (command, help) in helps.iter().filter(|(command, _)| command.split(' ').count() <= 2) {
        texts.push(help.split_once("\nExamples:\n").unwrap_or_else(|| panic!("{command} has no examples")).1.into());
    }
    let mut checked = 0;
    for after in texts.iter().flat_map(|text| text.split("coracle ").skip(1)) {
        let line = after.split(['\n', '`', '|', ';', '&', ')', '#']).next().unwrap();
        let mut command = String::from("coracle");
        for word in line.split(' ').take_while(|word| *word != "--") {
            if helps.contains_key(&format!("{command} {word}")) {
                command = format!("{command} {word}");
            } else if let Some(flag) = word.split('=').next().filter(|flag| flag.starts_with("--")) {
                assert!(helps[&command].split([' ', '\n', '[']).any(|known| known == flag), "coracle {line}");
                checked += 1;
            }
        }
    }
    assert!(checked > 40, "only {checked} flags were found");
}
