//! Named clusters in the background, several at once.

use coracle_testkit::Host;

/// Stops the named clusters when a test ends, however it does.
struct Home(Host);

impl Home {
    fn new() -> Self {
        Self(Host::sealed().with_env("KUBECONFIG", ""))
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        self.0.run(
            "for folder in .local/share/coracle/* xdg/coracle/*; do coracle down --purge --data-dir $folder; done",
        );
    }
}

#[test]
fn clusters_that_start_at_once_share_a_machine_with_only_their_names() {
    let Home(host) = &Home::new();
    host.sh("ip route add 10.243.5.0/24 dev eth0");
    host.sh("coracle up --name a --detach & a=$!; coracle up --name b -d | cat; wait $a");
    let column = |number| host.sh(&format!("coracle list | awk 'NR > 1 {{print ${number}}}' | sort | xargs"));
    assert_eq!([1, 2, 3].map(column), ["a b", "running running", "6443 6444"]);
    assert_eq!(column(4), "10.242.0.0/16 10.244.0.0/16");

    for name in ["a", "b"] {
        host.sh(&format!("coracle kubeconfig --name {name} --merge"));
        host.sh(&format!("kubectl run from-{name} --image=coracle.local/hello --port=8080 --expose"));
    }
    for name in ["a", "b"] {
        let address =
            format!("kubectl --context coracle-{name} get service from-{name} -o jsonpath={{.spec.clusterIP}}");
        host.wait_until(&format!("curl -sm1 $({address}):8080"), |answer| answer.contains(&format!("from-{name}")));
    }
    let status = host.sh("coracle status --name a");
    assert!(status.contains("Nodes       1 of 1 ready\nPods        1 of 1 ready"), "{status}");
    assert!(host.run("coracle up --name a --detach").failed().contains("is in use"));

    // A stopped cluster keeps its place.
    host.sh("coracle down --name a; coracle up --name c --detach --api-only");
    assert_eq!([2, 3].map(column), ["running running stopped", "6443 6444 6445"]);
    assert_eq!(host.run("coracle status --name a").code, 1);
    host.sh("coracle up --name a --detach; kubectl --context coracle-a get pod from-a; coracle down --name a --purge");
    assert_eq!(host.sh("ls .local/share/coracle | xargs"), "b c");
    assert!(host.run("coracle status --name ../b").failed().contains("lowercase"));
}

#[test]
fn a_full_log_makes_room_and_the_start_still_tells_its_warnings() {
    let Home(host) = &Home::new();
    let folder = ".local/share/coracle/default";
    host.sh(&format!(
        "coracle up -d --no-local-node --host-network; coracle down; truncate -s 11M {folder}/daemon.log"
    ));
    let warning = "ran with --host-network before";
    let told = host.sh("coracle up -d --no-local-node --forget-network 2>&1");
    assert!(told.contains(warning), "{told}");
    assert_eq!(host.sh(&format!("find {folder} -name 'daemon.log*' -size +1M -printf %f")), "daemon.log.1");
    assert!(host.sh(&format!("cat {folder}/daemon.log")).contains(warning));
    host.sh(&format!("coracle down --purge; test ! -e {folder}"));
}

#[test]
fn a_log_that_cannot_be_written_ends_nothing() {
    let Home(host) = &Home::new();
    // The second start warns that the cluster had that flag.
    host.sh("coracle up -d --no-local-node --host-network; coracle down
        coracle up --no-local-node --forget-network 2>/dev/full >ready &");
    host.wait_for("head -c5 ready", "Ready");
    assert_eq!(host.run("coracle run --api-only -- absent 2>/dev/full").code, 127);
}

#[test]
fn a_file_gives_the_flags_and_the_command_line_wins() {
    let Home(host) = &Home::new();
    host.sh("mkdir -p settings/coracle");
    let flags = "\u{feff}---\r\napi-only: true\r\nport: 7001\r\n---\r\nservice-cidr: 10.7.0.0/24\r\napply: [beside.json]\r\n---\r\n";
    host.write("settings/coracle/dev.yaml", flags);
    host.write(
        "settings/coracle/beside.json",
        r#"{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "mine"}}"#,
    );
    let sh = |script| host.sh(&format!("export XDG_DATA_HOME=$PWD/xdg XDG_CONFIG_HOME=$PWD/settings; {script}"));
    assert_eq!(
        sh("coracle up --name dev -d --port 7002 >&2; coracle list | tail -1 | xargs"),
        "dev running 7002 10.244.0.0/16 10.7.0.0/24"
    );
    assert_eq!(sh("kubectl --kubeconfig xdg/coracle/dev/kubeconfig get namespace mine -o name"), "namespace/mine");

    for (text, says) in [
        ("port: 1\nprot: 2", "wrong.yaml:2: prot is not a flag of `coracle up`; did you mean port?"),
        ("# note\n\nport: many", "wrong.yaml:3: invalid value 'many' for '--port <PORT>'"),
        ("port: 1\n---\nexpose: sure", "wrong.yaml:3: expose takes true or false"),
        ("port: 1\n---\nport: 2", "wrong.yaml:3: port is set twice"),
        ("{\n\"port\": 1,\n\"disable\": [\"dsn\"]}", "wrong.yaml:3: invalid value 'dsn'"),
    ] {
        host.write("wrong.yaml", text);
        let error = host.run("coracle up --config wrong.yaml").failed();
        assert!(error.contains(says), "{error}");
    }
}

#[test]
fn a_files_words_stay_as_they_are_spelt_and_lead_to_no_other_cluster() {
    let Home(host) = &Home::new();
    host.write("flags.yaml", "log-level: off\nexpose: no\nnode-labels: {gpu: yes, driver: 1.10, racks: 2}\n");
    let labels = "kubectl get nodes -o jsonpath='{..labels.gpu} {..labels.driver} {..labels.racks}'";
    assert_eq!(host.sh(&format!("coracle run --config flags.yaml -- {labels}")), "yes 1.10 2");

    host.sh("mkdir -p settings/coracle; echo 'data-dir: elsewhere' >settings/coracle/default.yaml");
    let error = host.run("XDG_CONFIG_HOME=$PWD/settings coracle up --api-only --detach").failed();
    assert!(error.contains("default.yaml:1: data-dir cannot be set here"), "{error}");
}

#[test]
fn bash_completes_commands_and_flags() {
    let host = Host::sealed();
    let complete = |words: &str| {
        let call = "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _coracle coracle ${COMP_WORDS[-1]} ${COMP_WORDS[-2]}";
        host.sh(&format!(
            "set +u; source <(coracle completions bash); COMP_WORDS=({words}); {call}; echo ${{COMPREPLY[*]}}"
        ))
    };
    assert_eq!([complete("coracle kube"), complete("coracle up --det")], ["kubeconfig", "--detach"]);
}
