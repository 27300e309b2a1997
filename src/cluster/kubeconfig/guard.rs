//! What credentials from a Secret may not ask for. Whoever can write one must not gain the server's rights.

use anyhow::{Context, bail, ensure};

use super::Node;
use crate::base::text::quoted;

const FILE_FIELDS: [&str; 4] = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];
/// Of variables that steer a loader, an interpreter or a library.
const VARIABLE_PREFIXES: &str = "LD_ DYLD_ GCONV GLIBC MALLOC_ LC_ LOCALDOMAIN RES_ HOSTALIASES BASH ZSH SHELL PYTHON PYENV \
    PIP_ PERL RUBY GEM_ BUNDLE NODE NPM_ JAVA JDK_ LUA PHP DOTNET_ CORECLR_ COMPLUS_ GODEBUG GIT_ SSH_ SSL OPENSSL XDG_ KUBE _";
/// Of a variable's name, or of one of its words, if it names a file, a program, or where credentials are sent.
const VARIABLE_SUFFIXES: [&str; 6] = ["PATH", "DIR", "HOME", "PROXY", "OPTS", "PYTHON"];
const VARIABLE_WORDS: &str = "FILE FILES CONFIG BUNDLE CERT CERTS CERTIFICATE CREDENTIALS CACERT ROOT LIB PRELOAD ENV IFS \
    PS4 OPTIONS COMMAND CMD EXEC EXECUTABLES PROCESS PAGER EDITOR VISUAL BROWSER ASKPASS URL URI ENDPOINT HOST ADDR TMP TEMP";

#[derive(Clone, Default)]
pub struct Guard {
    /// `--allow-exec-plugin`.
    pub commands: Vec<String>,
}

impl Guard {
    /// For a kubeconfig's `cluster` or `user`.
    pub fn check(&self, section: Node<'_>) -> anyhow::Result<()> {
        for field in FILE_FIELDS {
            ensure!(section.text(field)?.is_none(), "{field} names a file, which a Secret may not");
        }
        ensure!(!section.section("auth-provider")?.is_set(), "a Secret may not use auth-provider");
        let exec = section.section("exec")?;
        if exec.is_set() {
            let command = exec.text("command")?.context("exec has no command")?;
            ensure!(
                self.commands.contains(&command),
                "exec runs {}, which --allow-exec-plugin does not name",
                quoted(&command)
            );
            for entry in exec.sections("env")? {
                check_variable(&entry.text("name")?.unwrap_or_default())?;
            }
        }
        Ok(())
    }
}

/// Whether an inventory may set this variable for a plugin.
pub fn check_variable(name: &str) -> anyhow::Result<()> {
    let upper = name.to_ascii_uppercase();
    let is_risky = |word: &str| {
        VARIABLE_SUFFIXES.iter().any(|suffix| word.ends_with(suffix))
            || VARIABLE_WORDS.split(' ').any(|known| known == word)
    };
    if name.is_empty()
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        || VARIABLE_PREFIXES.split(' ').any(|prefix| upper.starts_with(prefix))
        || upper.split('_').any(is_risky)
    {
        bail!("an inventory may not set the variable {} for a plugin", quoted(name));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_that_choose_an_identity_pass_and_those_that_steer_the_program_do_not() {
        for name in "AWS_PROFILE AWS_REGION AWS_STS_REGIONAL_ENDPOINTS AZURE_CLIENT_ID AAD_LOGIN_METHOD TOKEN"
            .split(' ')
        {
            assert!(check_variable(name).is_ok(), "{name}");
        }
        let steering = "PATH LD_PRELOAD LD_AUDIT PYTHONSTARTUP BASH_ENV ENV HOME NODE_OPTIONS https_proxy AWS_CONFIG_FILE \
            AWS_ENDPOINT_URL_STS AWS_CA_BUNDLE CLOUDSDK_PYTHON GOOGLE_APPLICATION_CREDENTIALS KUBECONFIG TMPDIR A=B ";
        for name in steering.split(' ') {
            assert!(check_variable(name).is_err(), "{name}");
        }
    }
}
