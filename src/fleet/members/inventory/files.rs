//! `--member-kubeconfig`: every context of every file is a member.
//!
//! Files are polled and compared by content, which works on any file system and through any link.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use tokio::sync::Mutex;
use tracing::{info, warn};

use super::parts::Part;
use super::scan::{Contents, Found, Scan, scan};
use super::{Inventory, MemberSpec, Unloaded, member_name};
use crate::base::text::{decode, printable};
use crate::cluster::kubeconfig::Kubeconfig;
use crate::model::answer::{Cause, Failure};
use crate::runtime::{Next, Singleton, threads};

pub(super) const SOURCE: &str = "kubeconfig";
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A change must last this long, so that a file in the middle of being saved does not take members away.
const SETTLE_TIME: Duration = Duration::from_millis(150);
const SETTLE_ATTEMPTS: usize = 3;
const EXTENSIONS: [&str; 5] = ["yaml", "yml", "conf", "config", "kubeconfig"];

pub struct Files(Vec<Root>);

/// One path from the command line.
struct Root {
    path: PathBuf,
    scan: Scan,
    files: BTreeMap<PathBuf, MemberFile>,
}

#[derive(Default)]
struct MemberFile {
    read: Option<Found>,
    /// The last good ones.
    members: Vec<Arc<MemberSpec>>,
    /// Set while it has never been usable.
    unloaded: Option<Unloaded>,
    problems: Vec<String>,
    /// A context may be waiting for a file that it names, so it is worth another look without a change.
    has_unusable_context: bool,
}

impl Files {
    /// Reads the paths for the first time. A missing one, or a named file with no usable context, is an error.
    pub fn open(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let open = |path: &PathBuf| {
            Root::open(path).with_context(|| format!("--member-kubeconfig {}", path.display()))
        };
        paths.iter().map(open).collect::<anyhow::Result<_>>().map(Self)
    }

    pub fn inventory(&self) -> Inventory {
        let files = self.0.iter().flat_map(|root| root.files.values());
        Inventory {
            members: files.clone().flat_map(|file| file.members.iter().cloned()).collect(),
            unloaded: files.filter_map(|file| file.unloaded.clone()).collect(),
            is_loading: false,
        }
    }

    /// The singleton that polls them, and publishes each change.
    pub fn publishing_to(self, published: Part) -> impl Singleton {
        Poller { files: Arc::new(Mutex::new(self)), published }
    }
}

struct Poller {
    files: Arc<Mutex<Files>>,
    published: Part,
}

impl Singleton for Poller {
    const NEEDS_LEADER: bool = false;

    async fn reconcile(&mut self) -> anyhow::Result<Next> {
        let mut files = Arc::clone(&self.files).lock_owned().await;
        let polled = threads::blocking(move || {
            files.0.iter_mut().for_each(Root::poll);
            files.inventory()
        });
        self.published.publish(polled.await?);
        Ok(Next::After(POLL_INTERVAL))
    }
}

impl Root {
    fn open(path: &Path) -> anyhow::Result<Self> {
        let mut root = Self { path: path.to_owned(), scan: scan(path), files: BTreeMap::new() };
        match &root.scan {
            Scan::Unreadable(cause) => bail!("{cause}"),
            Scan::File(bytes) => {
                let members = parse(bytes, path)?;
                if let Some(MemberSpec { name, endpoint: Err(failure), .. }) = members.first()
                    && members.iter().all(|member| member.endpoint.is_err() && !member.is_excluded())
                {
                    bail!("member {name}: {failure}");
                }
            }
            Scan::Directory(_) => {}
        }
        root.apply();
        Ok(root)
    }

    fn poll(&mut self) {
        // A pipe, as in `<(command)`, can be read only once.
        if std::fs::metadata(&self.path).is_ok_and(|about| !about.is_file() && !about.is_dir()) {
            return;
        }
        for _ in 0..SETTLE_ATTEMPTS {
            let seen = scan(&self.path);
            if seen == self.scan {
                break;
            }
            if let Scan::Unreadable(cause) = &seen {
                warn!(path = %self.path.display(), %cause, "cannot read members; the last good ones stay");
            }
            self.scan = seen;
            std::thread::sleep(SETTLE_TIME);
        }
        self.apply();
    }

    fn apply(&mut self) {
        let contents = match &self.scan {
            Scan::File(bytes) => &Contents::from([(self.path.clone(), Found::File(Arc::clone(bytes)))]),
            Scan::Directory(contents) => contents,
            Scan::Unreadable(_) => return,
        };
        self.files.retain(|path, _| contents.contains_key(path));
        for (path, read) in contents {
            let file = self.files.entry(path.clone()).or_default();
            if file.read.replace(read.clone()).as_ref() != Some(read) || file.has_unusable_context {
                file.load(path, read);
            }
        }
    }
}

impl MemberFile {
    fn load(&mut self, path: &Path, read: &Found) {
        self.unloaded = None;
        self.has_unusable_context = false;
        let (parsed, is_meant_as_kubeconfig) = match read {
            Found::File(bytes) => {
                (parse(bytes, path).map_err(|e| format!("{e:#}")), resembles_kubeconfig(path, bytes))
            }
            Found::Unreadable(cause) => (Err(cause.clone()), true),
            Found::Other => (Err("it is no file, and is skipped".into()), false),
        };
        let mut problems = match parsed {
            Ok(members) if !members.is_empty() => self.replace_members(members),
            Ok(_) => vec!["it has no contexts".to_owned()],
            Err(cause) => {
                if self.members.is_empty() && is_meant_as_kubeconfig {
                    self.unloaded = Some(Unloaded {
                        name: member_name(&path.file_name().unwrap_or_default().to_string_lossy()),
                        source: SOURCE,
                        origin: printable(&path.to_string_lossy()),
                        failure: Failure::new(
                            Cause::Configuration,
                            &format!("the file never loaded: {cause}"),
                        ),
                    });
                }
                vec![cause]
            }
        };
        if matches!(read, Found::File(bytes) if is_concatenation(bytes)) {
            problems.push("it holds several kubeconfigs and, as in kubectl, only one counts".into());
        }
        let file = printable(&path.to_string_lossy());
        for problem in problems.iter().filter(|problem| !self.problems.contains(problem)) {
            warn!(%file, problem = %printable(problem), "a member file has a problem; any members that it gave stay");
        }
        if problems.is_empty() && !self.problems.is_empty() {
            info!(%file, "a kubeconfig is sound again");
        }
        self.problems = problems;
    }

    /// A context that has gone bad keeps its last good form. Returns what is wrong with each such context.
    fn replace_members(&mut self, members: Vec<MemberSpec>) -> Vec<String> {
        let previous: BTreeMap<_, _> =
            self.members.drain(..).map(|member| (member.origin.clone(), member)).collect();
        let mut problems = Vec::new();
        for member in members {
            let failure = member.endpoint.as_ref().err().filter(|_| !member.is_excluded());
            problems.extend(failure.map(|failure| format!("member {}: {failure}", member.name)));
            let is_kept = |old: &&Arc<MemberSpec>| {
                let has_gone_bad = old.endpoint.is_ok() && member.endpoint.is_err();
                ***old == member || has_gone_bad && old.is_excluded() == member.is_excluded()
            };
            self.members
                .push(previous.get(&member.origin).filter(is_kept).cloned().unwrap_or_else(|| member.into()));
        }
        self.has_unusable_context = !problems.is_empty();
        problems
    }
}

fn parse(bytes: &[u8], path: &Path) -> anyhow::Result<Vec<MemberSpec>> {
    let kubeconfig = Kubeconfig::parse(bytes, path)?;
    ensure!(
        kubeconfig.lists_contexts_or_is_empty(),
        "it has no contexts key, so it is cut short or no kubeconfig"
    );
    Ok(kubeconfig.contexts()?.into_iter().map(|context| MemberSpec::from_context(context, path)).collect())
}

/// A directory may also hold the certificates and tokens that its kubeconfigs name, and those are no missing members.
fn resembles_kubeconfig(path: &Path, bytes: &[u8]) -> bool {
    let text = decode(bytes).0.replace('"', "");
    path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension == *known))
        || ["clusters:", "contexts:", "users:"].iter().any(|key| text.contains(key))
}

fn is_concatenation(bytes: &[u8]) -> bool {
    decode(bytes).0.lines().filter(|line| line.starts_with("contexts:")).count() > 1
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    fn kubeconfig(context: &str, server: &str) -> String {
        format!(
            "clusters: [{{name: c, cluster: {{server: '{server}'}}}}]\n\
             contexts: [{{name: {context}, context: {{cluster: c}}}}]"
        )
    }

    /// Each member with its server, and then each file that never loaded.
    fn poll(files: &mut Files) -> Vec<String> {
        files.0.iter_mut().for_each(Root::poll);
        let Inventory { members, unloaded, .. } = files.inventory();
        let members = members.iter().map(|member| match &member.endpoint {
            Ok(endpoint) => format!("{} {}", member.name, endpoint.server),
            Err(_) => format!("{} unusable", member.name),
        });
        members.chain(unloaded.iter().map(|file| format!("{} unloaded", file.name))).collect()
    }

    #[test]
    fn a_file_that_goes_bad_keeps_its_members_and_one_that_is_removed_does_not() {
        let directory = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| fs::write(directory.path().join(name), text).unwrap();
        write("east.yaml", &kubeconfig("default", "http://e"));
        write("west", &kubeconfig("default", "ftp://w"));
        write("broken.yaml", "clusters: [");
        write("token", "not-a-kubeconfig");
        write("east.yaml~", &kubeconfig("old", "http://old"));
        let mut files = Files::open(&[directory.path().into()]).unwrap();
        let want = ["east http://e", "west unusable", "broken.yaml unloaded"];
        assert_eq!(poll(&mut files), want);
        for bad in ["clusters: [", "", &kubeconfig("default", "ftp://e")] {
            write("east.yaml", bad);
            assert_eq!(poll(&mut files), want, "{bad}");
        }
        fs::remove_file(directory.path().join("east.yaml")).unwrap();
        write("broken.yaml", &kubeconfig("mended", "http://m"));
        assert_eq!(poll(&mut files), ["mended http://m", "west unusable"]);
    }

    #[test]
    fn a_mounted_secret_is_followed_through_its_swap() {
        let mount = tempfile::tempdir().unwrap();
        let path = |name: &str| mount.path().join(name);
        let swap_in = |version: &str, server: &str| {
            fs::create_dir(path(version)).unwrap();
            fs::write(path(version).join("east"), kubeconfig("default", server)).unwrap();
            symlink(version, path("..data_tmp")).unwrap();
            fs::rename(path("..data_tmp"), path("..data")).unwrap();
        };
        swap_in("..1", "http://old");
        symlink("..data/east", path("east")).unwrap();
        let mut opened = [mount.path().into(), path("east")].map(|root| Files::open(&[root]).unwrap());
        assert_eq!(opened.each_mut().map(poll), [["east http://old"]; 2]);
        swap_in("..2", "http://new");
        fs::remove_dir_all(path("..1")).unwrap();
        assert_eq!(opened.each_mut().map(poll), [["east http://new"]; 2]);
    }
}
