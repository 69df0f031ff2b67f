//! Errors, split by what must happen next.

use std::fmt;

use crate::change::TableName;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Starting again from the checkpoint may succeed.
    Passing,
    /// Nothing changes until somebody acts.
    NeedsPerson,
    /// The target refused data. A schema that is newer than the one in use may explain it.
    Rejected,
    /// A row can't be stored, whatever the schema.
    Unfit,
    /// The log doesn't go on from the checkpoint, so every table needs a new copy.
    Gap,
    /// The command line or the configuration is wrong.
    Usage,
    /// The server doesn't let a caller of its API ask for this.
    Forbidden,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub fault: Fault,
    pub cause: String,
    pub remedy: Option<String>,
    /// The one table that is at fault, without which the pipeline could go on.
    pub table: Option<Box<TableName>>,
}

impl Error {
    pub fn new(fault: Fault, cause: impl Into<String>) -> Self {
        Self { fault, cause: cause.into(), remedy: None, table: None }
    }

    pub fn passing(cause: impl Into<String>) -> Self {
        Self::new(Fault::Passing, cause)
    }

    pub fn stop(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(Fault::NeedsPerson, cause).with_remedy(remedy)
    }

    pub fn usage(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(Fault::Usage, cause).with_remedy(remedy)
    }

    /// Something that only a defect, in logwake or in a server, can explain.
    pub fn unexpected(cause: impl fmt::Display) -> Self {
        Self::stop(
            cause.to_string(),
            "nothing past the checkpoint was confirmed to the source; please report this as a bug",
        )
    }

    pub fn newer_format(what: &str, found: u32, known: u32) -> Self {
        Self::stop(
            format!("{what} has format {found}, and this logwake reads formats up to {known}"),
            "upgrade logwake to the version that wrote it, or a later one",
        )
    }

    pub fn damaged_checkpoint(cause: impl fmt::Display) -> Self {
        Self::stop(
            format!("the checkpoint is damaged: {cause}"),
            "restore the target's _logwake_pipelines table along with its data",
        )
    }

    pub fn with_remedy(mut self, remedy: impl Into<String>) -> Self {
        self.remedy = Some(remedy.into());
        self
    }

    pub fn with_fault(self, fault: Fault) -> Self {
        Self { fault, ..self }
    }

    /// Unless it has one already.
    pub fn of_table(mut self, table: &TableName) -> Self {
        self.table.get_or_insert_with(|| table.clone().into());
        self
    }

    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.cause = format!("{context}: {}", self.cause);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        match &self.remedy {
            Some(remedy) => write!(f, "\n  remedy: {remedy}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::unexpected(error)
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::unexpected(error)
    }
}

/// Everything that a look at an end turned up, so that one round of fixes is enough.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub problems: Vec<Error>,
    pub warnings: Vec<Error>,
}

impl Findings {
    pub fn problem(&mut self, cause: impl Into<String>, remedy: impl Into<String>) {
        self.problems.push(Error::stop(cause, remedy));
    }

    pub fn warning(&mut self, cause: impl Into<String>, remedy: impl Into<String>) {
        self.warnings.push(Error::stop(cause, remedy));
    }

    /// Takes in what was found of one table.
    pub fn absorb_of(&mut self, table: &TableName, other: Self) {
        self.problems.extend(other.problems.into_iter().map(|problem| problem.of_table(table)));
        self.warnings.extend(other.warnings);
    }

    pub fn absorb(&mut self, other: Self) {
        self.problems.extend(other.problems);
        self.warnings.extend(other.warnings);
    }
}

/// One error that lists all of `problems`, if there are any.
pub fn all_clear(problems: &[Error]) -> Result<()> {
    match problems {
        [] => Ok(()),
        [only] => Err(only.clone()),
        many => {
            let list: String = many.iter().map(|problem| format!("\n- {problem}")).collect();
            Err(Error::new(Fault::NeedsPerson, format!("{} problems:{list}", many.len())))
        }
    }
}
