//! What a release is made of: the commit in `--version`, the kubectl plugin, and the packaged files.

use std::path::Path;
use std::process::Stdio;

use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use crate::support::{PATIENCE, run};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Runs a script in `directory`, with the project in `$ROOT` and its binary in `$BINARY`.
async fn shell(directory: &Path, script: &str) -> Result<String, String> {
    let mut command = Command::new("bash");
    command
        .args(["-euo", "pipefail", "-c", script])
        .current_dir(directory)
        .envs([("ROOT", env!("CARGO_MANIFEST_DIR")), ("BINARY", env!("CARGO_BIN_EXE_fleet-metrics"))])
        .env("KUBECONFIG", "/dev/null")
        .env_remove("FLEET_METRICS_COMMIT")
        .env_remove("CARGO_TARGET_DIR")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output = tokio::time::timeout(PATIENCE, command.output()).await.expect(script).unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap().trim().to_owned();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// On a crate that has our build script and nothing else, since building the real one takes minutes.
#[tokio::test]
async fn the_commit_is_known_however_the_source_came() {
    assert_eq!(run(&["--version"]).await.unwrap(), format!("fleet-metrics {VERSION} ({})\n", env!("COMMIT")));

    let directory = TempDir::new().unwrap();
    let shell =
        async |script: &str| shell(directory.path(), &format!("export CARGO_HOME=$PWD/home; {script}")).await;
    let commit = "git add . && git -c user.name=a -c user.email=a@example.com -c commit.gpgsign=false \
                  commit -qm a --allow-empty && git rev-parse HEAD";
    let create = r#"cargo new -q --vcs git probe && cd probe && cp "$ROOT/build.rs" . && cargo generate-lockfile -q
                    echo 'fn main() { print!(env!("COMMIT")) }' >src/main.rs"#;
    for step in [create, "cd probe && git pack-refs --all"] {
        let head = shell(&format!("{step}; {commit}")).await.unwrap();
        assert_eq!(shell("cd probe && cargo run -q").await.unwrap(), head);
    }
    let head = shell("git -C probe rev-parse HEAD").await.unwrap();
    let from_url = "cargo install -q --debug --git file://$PWD/probe --root url && url/bin/probe";
    assert_eq!(shell(from_url).await.unwrap(), head);
    let from_package =
        "(cd probe && cargo package -q --no-verify --offline) && tar xf probe/target/package/*.crate
                        cd probe-0.1.0 && cargo run -q";
    assert_eq!(shell(from_package).await.unwrap(), head);

    let vendored =
        "cd probe-0.1.0 && rm .cargo_vcs_info.json && cd .. && mv probe-0.1.0 probe/copy && cd probe/copy";
    assert_eq!(shell(&format!("{vendored} && cargo run -q")).await.unwrap(), "unknown commit");
    assert_eq!(shell("cd probe/copy && FLEET_METRICS_COMMIT=abc123 cargo run -q").await.unwrap(), "abc123");
}

#[tokio::test]
#[ignore = "needs kubectl: run tests/run"]
async fn as_a_kubectl_plugin_its_help_can_be_pasted() {
    let directory = TempDir::new().unwrap();
    let script =
        r#"ln -s "$BINARY" kubectl-fleet_metrics && PATH=$PWD:$PATH kubectl fleet-metrics join --help"#;
    let help = shell(directory.path(), script).await.unwrap();
    for text in ["Usage: kubectl fleet-metrics join", "\n  kubectl fleet-metrics join east"] {
        assert!(help.contains(text), "{help}");
    }
}

#[tokio::test]
#[ignore = "needs helm: run tests/run"]
async fn the_packaged_files_agree_with_their_checksums_and_the_krew_manifest() {
    let directory = TempDir::new().unwrap();
    let shell = async |script: &str| shell(directory.path(), script).await;
    let package = |tag: &str| {
        format!(
            r#""$ROOT/.github/package" {tag} https://example.com/p example.com/image dist amd64=amd64 arm64=arm64"#
        )
    };
    shell("for arch in amd64 arm64; do echo \"echo $arch\" >$arch; done").await.unwrap();
    assert!(shell(&package("v99.0.0")).await.unwrap_err().contains("Cargo.toml has version"));
    shell(&package(&format!("v{VERSION}"))).await.unwrap();
    assert_eq!(shell("cd dist && sha256sum --check SHA256SUMS").await.unwrap().lines().count(), 4);

    let krew: Value = serde_saphyr::from_str(&shell("cat dist/fleet-metrics.yaml").await.unwrap()).unwrap();
    for (index, arch) in ["amd64", "arm64"].into_iter().enumerate() {
        let platform = &krew["spec"]["platforms"][index];
        let [uri, sum, bin] = ["uri", "sha256", "bin"].map(|key| platform[key].as_str().unwrap());
        let file = uri.strip_prefix(&format!("https://example.com/p/releases/download/v{VERSION}/")).unwrap();
        let install =
            format!("echo '{sum}  dist/{file}' | sha256sum --check --quiet && tar xf dist/{file} && ./{bin}");
        assert_eq!(shell(&install).await.unwrap(), arch);
        assert_eq!(platform["selector"]["matchLabels"]["arch"], arch);
    }
    let rendered = shell("helm template a dist/*.tgz --kube-version 1.34.0").await.unwrap();
    assert!(rendered.contains(&format!("image: \"example.com/image:{VERSION}\"")));
}
