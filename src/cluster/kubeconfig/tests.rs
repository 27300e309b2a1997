use std::path::Path;

use super::*;
use crate::cluster::http::{Authorization, Material, Trust};

const PLAIN: &str = "\
clusters:
- name: c
  cluster:
    server: https://gate.example.com:443/k8s/clusters/c-1/
    certificate-authority-data: aGVsbG8gd29ybGQ=
users:
- name: u
  user:
    token: secret
contexts:
- name: shop
  context: {cluster: c, user: u}
";

fn endpoint(bytes: impl AsRef<[u8]>) -> anyhow::Result<Endpoint> {
    Kubeconfig::parse(bytes.as_ref(), Path::new("/etc/members/east"))?.contexts()?.remove(0).endpoint
}

fn with_user(fields: &str) -> anyhow::Result<Endpoint> {
    endpoint(PLAIN.replace("user:\n    token: secret", &format!("user: {{{fields}}}")))
}

#[test]
fn every_spelling_that_kubectl_accepts_gives_the_same_endpoint() {
    let want = endpoint(PLAIN).unwrap();
    assert_eq!(want.server.to_string(), "https://gate.example.com/k8s/clusters/c-1");
    assert_eq!(want.trust, Trust::Authority(Material::inline("hello world")));
    let json = serde_json::to_string_pretty(&document::parse(PLAIN.as_bytes()).unwrap()).unwrap();
    let marked = format!("\u{feff}{PLAIN}");
    let texts = [
        json.replace("  ", "\t"),
        PLAIN.replace('\n', "\r\n"),
        marked.clone(),
        format!("---\n{PLAIN}---\nclusters: ["),
        format!("preferences: {{}}\nunknown: [1]\ncontexts: null\n{PLAIN}"),
        PLAIN.replace("aGVsbG8gd29ybGQ=", "|\n      aGVsbG8g\n      d29ybGQ="),
        PLAIN.replace("aGVsbG8gd29ybGQ=", "\"aGVsbG8g\\\n      d29ybGQ=\""),
        PLAIN.replace("https://", ""),
        PLAIN.replace(
            "token: secret",
            "token: old\n    token: secret\n    client-certificate: ''\n    exec: null",
        ),
        PLAIN.replace("    server:", "    extensions: [{name: t, extension: text}, {name: n}]\n    server:"),
    ];
    let utf16 =
        [u16::to_le_bytes, u16::to_be_bytes].map(|unit| marked.encode_utf16().flat_map(unit).collect());
    for bytes in texts.map(String::into_bytes).into_iter().chain(utf16) {
        assert_eq!(endpoint(&bytes).unwrap(), want, "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn empty_files_have_no_contexts() {
    for text in ["", "# nothing\n", "clusters: null\ncontexts: []\nusers:"] {
        assert!(Kubeconfig::parse(text.as_bytes(), Path::new("x")).unwrap().contexts().unwrap().is_empty());
    }
}

#[test]
fn relative_paths_start_at_the_file() {
    let token = with_user("tokenFile: tokens/east").unwrap().authorization;
    assert_eq!(token, Some(Authorization::Bearer(Material::File("/etc/members/tokens/east".into()))));
    for (command, want) in [("aws", "aws"), ("bin/login", "/etc/members/bin/login")] {
        let exec = format!(
            "exec: {{apiVersion: client.authentication.k8s.io/v1beta1, command: {command}, env: null}}"
        );
        let Some(Authorization::Exec(plugin)) = with_user(&exec).unwrap().authorization else {
            panic!("no plugin")
        };
        assert_eq!(plugin.command, Path::new(want));
    }
}

#[test]
fn of_several_files_the_first_to_define_a_name_wins_and_keeps_its_own_directory() {
    let first =
        Kubeconfig::parse(b"users: [{name: u, user: {tokenFile: token}}]", Path::new("/first/config"))
            .unwrap();
    let second = Kubeconfig::parse(PLAIN.as_bytes(), Path::new("/second/config")).unwrap();
    let merged = Kubeconfig(first.0.into_iter().chain(second.0).collect());
    let authorization = merged.contexts().unwrap().remove(0).endpoint.unwrap().authorization;
    assert_eq!(authorization, Some(Authorization::Bearer(Material::File("/first/token".into()))));
}

#[test]
fn credentials_are_not_sent_over_plain_http() {
    assert_eq!(endpoint(PLAIN.replace("https:", "http:")).unwrap().authorization, None);
}

#[test]
fn errors_name_the_cause_and_quote_no_secret() {
    let checked = |text: String| endpoint(text).and_then(|endpoint| endpoint.check().map(|()| endpoint));
    for (result, cause) in [
        (endpoint(PLAIN.replace("token: secret", "token: secret: [")), "line 9"),
        (endpoint(PLAIN.replace("user:\n    token: secret", "user: secret")), "user must be a map"),
        (endpoint(PLAIN.replace("users:", "- name: c\nusers:")), "\"c\" is used twice"),
        (endpoint(PLAIN.replace("cluster: c,", "cluster: d,")), "no cluster \"d\""),
        (endpoint(PLAIN.replace("https://", "https://ann:secret@")), "user or password"),
        (endpoint(PLAIN.replace(":443", ":99999")), "port"),
        (endpoint(PLAIN.replace("aGVs", "secret!")), "certificate-authority-data is not base64"),
        (endpoint("secret"), "not a kubeconfig"),
        (with_user("auth-provider: {name: gcp}"), "exec plugin"),
        (with_user("client-certificate: a"), "client-key"),
        (checked(PLAIN.replace("token: secret", "token: \"secret\\nx\"")), "line break"),
        (checked(PLAIN.into()), "no valid PEM certificate"),
    ] {
        let message = format!("{:#}", result.unwrap_err());
        assert!(message.contains(cause) && !message.contains("secret"), "{message}");
    }
}

#[test]
fn two_users_of_a_server_share_a_route_unless_it_is_teleport() {
    for (name, is_shared) in [("api.example.com", true), ("kube-teleport-proxy-alpn.example.com", false)] {
        let [ann, bob] = ["ann", "bob"].map(|token| {
            let cluster = serde_json::json!({"server": "https://example.com", "tls-server-name": name});
            endpoint_of(&cluster, &serde_json::json!({"token": token})).unwrap()
        });
        assert_eq!(ann.route() == bob.route(), is_shared, "{name}");
    }
}
