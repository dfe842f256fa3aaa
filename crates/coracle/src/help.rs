//! The examples in `--help`, and shell completions.

use clap::{Command, CommandFactory};
use clap_complete::Shell;

use crate::Cli;
use crate::output::say;

/// By command. The empty name is the program itself.
const EXAMPLES: &[(&str, &[&str])] = &[
    ("", &["coracle demo", "coracle up --detach && coracle kubeconfig --merge", "coracle run -- make e2e"]),
    (
        "up",
        &[
            "coracle up",
            "coracle up --name dev --detach --apply deploy/",
            "coracle up --api-only --port 0",
            "coracle up --config cluster.yaml",
        ],
    ),
    ("down", &["coracle down", "coracle down --name dev --purge", "coracle down --grace 2m"]),
    ("token", &["coracle token create --ttl 10m", "coracle token list"]),
    ("join", &["coracle join https://10.0.0.5:6443 --token TOKEN", "coracle join"]),
    ("list", &["coracle list"]),
    ("status", &["coracle status --name dev"]),
    ("kubeconfig", &["coracle kubeconfig --name dev --merge", "coracle kubeconfig --user jane --group developers"]),
    ("run", &["coracle run -- kubectl get nodes", "coracle run --apply config/crd --api-only -- go test ./..."]),
    ("why", &["coracle why deploy/web", "coracle why deploy/web --wait --timeout 2m", "coracle why -f web.yaml"]),
    ("ui", &["coracle ui", "coracle ui --context staging -n shop --no-open"]),
    ("lab", &["coracle lab", "coracle lab no-room", "coracle lab no-room --solution"]),
    ("demo", &["coracle demo"]),
    ("doctor", &["coracle doctor", "coracle doctor --port 7443 --pod-cidr 10.50.0.0/16"]),
    ("image", &["docker save web:dev | coracle image import", "coracle image list --name dev"]),
    ("snapshot", &["coracle snapshot save backup", "coracle snapshot restore backup --etcd http://127.0.0.1:2379"]),
    ("envtest", &["coracle envtest bin/coracle-assets"]),
    ("completions", &["coracle completions bash", "coracle completions fish"]),
];

/// All commands and flags, with their examples.
pub fn command() -> Command {
    let add = |command: Command| {
        let name = Some(command.get_name()).filter(|name| *name != env!("CARGO_PKG_NAME")).unwrap_or_default();
        let Some((_, examples)) = EXAMPLES.iter().find(|(of, _)| *of == name) else { return command };
        let before = command.get_after_help().map(|text| format!("{text}\n\n")).unwrap_or_default();
        command.after_help(format!("{before}Examples:\n  {}", examples.join("\n  ")))
    };
    add(Cli::command()).mut_subcommands(add)
}

pub fn print_completions(shell: Shell) {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(), env!("CARGO_PKG_NAME"), &mut script);
    say(String::from_utf8_lossy(&script));
}
