//! The API server's proxies to pods and Services.

use crate::kit::Test;

cases![every_method, ports_and_schemes];

fn every_method(t: &Test) {
    t.running("web", "{containers: [{ports: [{containerPort: 8080}]}]}");
    t.service("web", "{ports: [{port: 80, targetPort: 8080}]}");
    for proxy in ["pods/web/proxy", "services/web/proxy"] {
        t.answers(&format!("{proxy}/"), "web");
        for method in ["GET", "HEAD", "DELETE", "OPTIONS", "PATCH", "POST", "PUT"] {
            let (deep, bare) =
                (t.send(method, &format!("{proxy}/echo/path?a=b"), "", ""), t.send(method, proxy, "", ""));
            let echo = if method == "HEAD" { String::new() } else { format!("{method} 8080 a=b\n") };
            assert_eq!((deep.code, deep.text), (200, echo));
            if ["GET", "HEAD"].contains(&method) {
                assert_eq!(bare.code, 301);
                assert_eq!(bare.headers["location"], t.url(&format!("{proxy}/")));
            } else {
                assert_eq!((bare.code, bare.text.as_str()), (200, "web\n"));
            }
        }
    }
}

fn ports_and_schemes(t: &Test) {
    t.tls_server("");
    t.patch(
        "services/tls",
        "{spec: {ports: [{name: https, port: 443, targetPort: 8443}, {name: http, port: 80, targetPort: 8080}]}}",
    );
    let plain =
        ["pods/tls:8080", "pods/http:tls:8080", "services/tls:http", "services/http:tls:http", "services/tls:80"];
    let secure = ["pods/https:tls:8443", "services/https:tls:https"];
    for (target, port) in plain.map(|target| (target, 8080)).into_iter().chain(secure.map(|target| (target, 8443))) {
        t.answers(&format!("{target}/proxy/echo"), &format!("GET {port}"));
        let (page, root) = (t.try_get(&format!("{target}/proxy/page")).text, t.url(&format!("{target}/proxy")));
        for link in [&format!("{root}/next\">next</a>"), "near.png", "\"https://example.com/far\""] {
            assert!(page.contains(link), "{link} is not in {page}");
        }
    }
}
