//! Who is let in to the page.

use std::os::unix::fs::PermissionsExt;

use coracle_testkit::{Cluster, Host};

use crate::Serving;

#[test]
fn only_a_read_with_the_token_from_this_machine_and_site_is_answered() {
    let host = Host::sealed();
    let opener = host.write("opener", "#!/bin/sh\necho \"$1\" $(stat -c %a \"$1\") $(cat \"$1\") > opened\n");
    std::fs::set_permissions(&opener, PermissionsExt::from_mode(0o755)).unwrap();
    let cluster = Cluster::start_on(host.with_env("BROWSER", opener.to_str().unwrap()), &["--api-only"]);
    let serving = Serving::start(&cluster, "ui --port 8099");
    let status =
        |arguments: &str| cluster.run(&format!("curl -s -m 60 -o body -w '%{{http_code}}' {arguments}")).stdout;
    let (link, token) = (&serving.link, serving.link.split('/').nth(3).unwrap());

    for allowed in ["", "-H 'Origin: http://127.0.0.1:8099'", "-H 'Host: localhost:9000'"] {
        assert_eq!(status(&format!("{allowed} {link}")), "200", "{allowed}");
    }
    for refused in [
        "Host: shop.example",
        "Host: localhost.shop.example:8099",
        "Host:",
        "Origin: null",
        "Origin: http://127.0.0.1:1",
    ] {
        assert_eq!(status(&format!("-H '{refused}' {link}frames")), "403", "{refused}");
    }
    for path in ["", "frames", "/frames", "page.js", &format!("{}/frames", &token[1..]), &format!("{token}0/frames")] {
        assert_eq!(status(&format!("http://127.0.0.1:8099/{path}")), "403", "{path}");
    }
    assert_eq!(status(&format!("-X POST {link}")), "405");
    assert_eq!(status(&format!("{link}api/v1/secrets")), "404");
    assert_eq!(cluster.sh("ss -Hltn 'sport = 8099' | awk '{print $4}'"), "127.0.0.1:8099");
    let headers = cluster.sh(&format!("curl -s -D - -o body {link}"));
    assert!(headers.contains("content-security-policy: default-src 'none'; script-src 'self';"), "{headers}");

    // The browser is given a private file, since any user can read a command line.
    let opened = cluster.wait_until("cat opened", |opened| opened.contains(link.as_str()));
    assert!(opened.split_once(" 600 ").is_some_and(|(path, _)| !path.contains(token)), "{opened}");
    assert!(cluster.run("coracle ui --port 8099").failed().contains("listening on 127.0.0.1:8099"));
    assert!(!Serving::start(&cluster, "ui --no-open").link.contains(token));
}
