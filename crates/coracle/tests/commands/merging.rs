//! `coracle kubeconfig`, and that merging damages nothing.

use coracle_testkit::Cluster;

const THEIRS: &str = "# by hand
apiVersion: v1
kind: Config
current-context: prod
clusters:
- name: prod  # careful
  cluster: {server: 'https://prod.invalid', extensions: [{name: x, extension: {a: 010}}]}
contexts:
- {name: prod, context: {cluster: prod}}
unknown: kept
";
const MERGE: &str = "coracle kubeconfig --data-dir data --merge";

#[test]
fn merging_keeps_other_entries_links_owners_and_modes() {
    let cluster = Cluster::start(&["--api-only"]);
    let works = "kubectl get namespace default -o name >&2";
    assert_eq!(cluster.sh(&format!("unset KUBECONFIG; {MERGE} >&2; {works}; stat -c %a .kube/config")), "600");

    cluster.write("real", THEIRS);
    cluster.write("later", THEIRS);
    cluster.sh("chown 1234:5678 real; chmod 640 real; ln -s real link");
    let merged = cluster.sh(&format!("KUBECONFIG=missing::link:later; {MERGE} >&2; {works}; cat real"));
    let mut left = merged.lines();
    let is_kept = |line: &str| line.starts_with("current-context") || left.any(|kept| kept == line);
    assert!(THEIRS.lines().all(is_kept), "{merged}");
    assert_eq!(
        cluster.sh("readlink link; stat -c '%a %u:%g' real; ls | grep -e missing -e lock || true"),
        "real\n640 1234:5678"
    );
    assert_eq!(cluster.sh("cat later"), THEIRS.trim());
    assert_eq!(cluster.sh(&format!("{MERGE} --kubeconfig link >&2; cat real")), merged);

    cluster.sh(&format!("ln -s elsewhere/config dangling; KUBECONFIG=dangling; {MERGE}; {works}; test -L dangling"));
}

#[test]
fn a_purge_takes_out_what_was_merged_and_nothing_else() {
    let mut cluster = Cluster::start(&["--api-only"]);
    for name in ["theirs", "taken", "broken", "gone"] {
        cluster.write(name, THEIRS);
        cluster.sh(&format!("{MERGE} --kubeconfig {name} --user jane; {MERGE} --kubeconfig {name}"));
    }
    cluster.sh(&format!(
        "{MERGE} --kubeconfig json; kubectl --kubeconfig json config view --raw -o json >new; mv new json"
    ));
    cluster.sh("sed -i 's/authority-data: .*/authority-data: b3RoZXI=/' taken; echo 'a: b: c' >>broken; rm gone");
    let untouched = cluster.sh("cat taken broken");
    let merged = cluster.sh("cat theirs");
    cluster.down();
    cluster.sh("cp -a data copy; coracle down --purge --data-dir copy; test ! -e copy");
    assert_eq!(cluster.sh("cat theirs"), merged);

    let told = cluster.sh("coracle down --purge --data-dir data 2>&1; test ! -e data; test ! -e gone");
    assert!(told.contains("/broken") && told.lines().count() == 1, "{told}");
    assert_eq!(cluster.sh("cat taken broken"), untouched);
    assert_eq!(cluster.sh("cat theirs"), THEIRS.replace("context: prod", "context: \"\"") + "users: []");
    assert_eq!(cluster.sh("jq -c '[.clusters, .users, .contexts]' json"), "[[],[],[]]");
}

#[test]
fn a_file_that_cannot_be_merged_into_is_left_alone() {
    let cluster = Cluster::start(&["--api-only"]);
    assert!(cluster.run(MERGE).failed().contains("rewrites"));
    for (text, says) in
        [(&b"clusters:\n- name: a: b\n"[..], "theirs:2: "), (b"a: 1\nb: \xe9", "theirs:2: this is not UTF-8")]
    {
        let path = cluster.write("theirs", text);
        let error = cluster.run(&format!("{MERGE} --kubeconfig theirs")).failed();
        assert!(error.contains(says), "{error}");
        assert_eq!(std::fs::read(path).unwrap(), text);
    }

    cluster.write("theirs", THEIRS);
    cluster.sh("cp $CORACLE program; chown -R 65534 .");
    for mode in ["200", "400"] {
        let as_nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups ./program kubeconfig --data-dir data";
        let error = cluster.run(&format!("chmod {mode} theirs; {as_nobody} --merge --kubeconfig theirs")).failed();
        assert!(error.contains("theirs: Permission denied"), "{error}");
        assert_eq!(cluster.sh("cat theirs"), THEIRS.trim());
    }
    cluster.sh("chown -R 0 .");
}

#[test]
fn a_printed_kubeconfig_works_however_it_is_saved_and_for_any_user() {
    let cluster = Cluster::start(&["--api-only"]);
    cluster.sh("coracle kubeconfig --data-dir data --user jane --group developers >jane");
    let who = cluster.kubectl(
        "--kubeconfig jane auth whoami -o 'jsonpath={.status.userInfo.username} {.status.userInfo.groups[0]}'",
    );
    assert_eq!(who, "jane developers");

    cluster.sh("coracle kubeconfig --data-dir data >clean");
    for save in [
        r"printf '\xef\xbb\xbf---\r\n---\r\n'; sed 's/$/\r/' clean; echo ---",
        "iconv -t UTF-16 clean",
        "kubectl --kubeconfig clean config view --raw -o json",
    ] {
        cluster.sh(&format!("({save}) >saved; coracle why --kubeconfig saved; coracle why --kubeconfig - <saved"));
    }
    let error = cluster.run("(echo; echo 'users: 3') >saved; coracle why --kubeconfig saved").failed();
    assert!(error.contains("saved:2: "), "{error}");
    let error = cluster
        .run("sed 's/authority-data: .*/authority-data: lost!/' clean >saved; coracle why --kubeconfig saved")
        .failed();
    assert!(error.contains("saved:4: certificate-authority-data"), "{error}");
    for (field, what) in [("current-context", "context"), (" cluster", "cluster"), (" user", "user")] {
        let line = cluster.sh(&format!("sed 's/{field}: ..*/{field}: gone/' clean >saved; sed -n '/: gone$/=' saved"));
        let error = cluster.run("coracle why --kubeconfig saved").failed();
        assert!(error.contains(&format!("saved:{line}: the kubeconfig has no {what} \"gone\"")), "{error}");
    }
    let error = cluster.run("grep -v ^current-context clean >saved; coracle why --kubeconfig saved").failed();
    assert!(error.contains("saved:1: the kubeconfig has no current-context"), "{error}");
}
