//! What `doctor` has found, and how that is shown.

use std::io::{self, Write};

use serde::Serialize;

use crate::base::text::escape;
use crate::model::answer::Failure;

const MAX_TEXT_LENGTH: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    Hub,
    Deployment,
    ApiServices,
    Certificate,
    Crds,
    Rights,
    Lease,
    Sharing,
    Members,
    MemberRights,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Ok,
    Skipped,
    Warning,
    Failed,
}

/// Its texts are printable, whatever they were made from.
#[derive(Debug, Serialize)]
pub struct Finding {
    check: Check,
    pub result: Outcome,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
}

#[derive(Serialize)]
pub struct Report {
    pub healthy: bool,
    findings: Vec<Finding>,
}

impl Check {
    fn finding(self, result: Outcome, message: &str, remedy: Option<&str>) -> Finding {
        let safe = |text| escape(text, MAX_TEXT_LENGTH);
        Finding { check: self, result, message: safe(message), remedy: remedy.map(safe) }
    }

    pub fn passed(self, message: impl AsRef<str>) -> Finding {
        self.finding(Outcome::Ok, message.as_ref(), None)
    }

    pub fn skipped(self, why: impl AsRef<str>) -> Finding {
        self.finding(Outcome::Skipped, why.as_ref(), None)
    }

    pub fn warning(self, message: impl AsRef<str>, remedy: impl AsRef<str>) -> Finding {
        self.finding(Outcome::Warning, message.as_ref(), Some(remedy.as_ref()))
    }

    pub fn failed(self, message: impl AsRef<str>, remedy: impl AsRef<str>) -> Finding {
        self.finding(Outcome::Failed, message.as_ref(), Some(remedy.as_ref()))
    }

    /// For a check that could not be finished. It fails, or someone who may read nothing would be told that all is well.
    pub fn hindered(self, error: &anyhow::Error) -> Finding {
        let is_forbidden = error.downcast_ref::<Failure>().is_some_and(|failure| failure.status == Some(403));
        let remedy = if is_forbidden {
            "Run doctor as a user who has that right."
        } else {
            "Mend that, and run doctor again."
        };
        self.failed(format!("could not be checked: {error:#}"), remedy)
    }

    fn title(self) -> &'static str {
        match self {
            Self::Hub => "Hub",
            Self::Deployment => "Deployment",
            Self::ApiServices => "APIServices",
            Self::Certificate => "Certificate",
            Self::Crds => "CRDs",
            Self::Rights => "Rights on the hub",
            Self::Lease => "Lease",
            Self::Sharing => "Held answers",
            Self::Members => "Members",
            Self::MemberRights => "Rights in members",
        }
    }
}

impl Report {
    pub fn new(findings: Vec<Finding>) -> Self {
        Self { healthy: findings.iter().all(|finding| finding.result != Outcome::Failed), findings }
    }

    pub fn print(&self, out: &mut impl Write, uses_colour: bool) -> io::Result<()> {
        for group in self.findings.chunk_by(|a, b| a.check == b.check) {
            writeln!(out, "{}", group[0].check.title())?;
            for Finding { result, message, remedy, .. } in group {
                let (word, colour) = match result {
                    Outcome::Ok => ("ok  ", 32),
                    Outcome::Skipped => ("skip", 2),
                    Outcome::Warning => ("warn", 33),
                    Outcome::Failed => ("FAIL", 31),
                };
                let mark = if uses_colour { format!("\x1b[{colour}m{word}\x1b[0m") } else { word.into() };
                writeln!(out, "  {mark}  {message}")?;
                remedy.iter().try_for_each(|remedy| writeln!(out, "        {remedy}"))?;
            }
        }
        let [ok, warned, failed, skipped] =
            [Outcome::Ok, Outcome::Warning, Outcome::Failed, Outcome::Skipped]
                .map(|result| self.findings.iter().filter(|finding| finding.result == result).count());
        writeln!(out, "\n{ok} passed, {warned} warned, {failed} failed, {skipped} skipped.")
    }
}
