//! `pod-syncer rules` has the commands that work on rule files and need no cluster.

mod check;
mod explain;
mod fields;
pub mod files;
mod manifest;
mod preview;
mod test;
mod workload;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use patch_rules::Rules;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check rule files, warn of paths that a kind does not have, and print their digests
    Check {
        /// Rule files, or directories of them, in the order that `run` gets them
        #[arg(required = true, value_name = "FILE|DIR")]
        paths: Vec<PathBuf>,
        /// Fail on warnings too
        #[arg(long)]
        strict: bool,
    },
    /// Run the tests in rule files
    Test {
        /// Rule files, or directories of them, in the order that `run` gets them
        #[arg(required = true, value_name = "FILE|DIR")]
        paths: Vec<PathBuf>,
    },
    /// Show the host pod for a tenant's manifest, or the patch between two, and which rule did what
    Explain(Box<explain::Arguments>),
    /// Print the JSON Schema of a rule file, for editors
    Schema,
    /// Print the built-in rules
    Builtin,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    File(#[from] files::Error),
    /// The command ran, and a test or a check failed, or a rule refused the object.
    #[error("{0}")]
    Verdict(String),
    /// The arguments do not fit together.
    #[error("{0}")]
    Usage(String),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
}

/// Exits with 1 if a file is wrong or a test fails, and with 2 if the command could not run.
pub fn run(command: Command) -> ExitCode {
    let out = &mut io::stdout().lock();
    let outcome = match command {
        Command::Check { paths, strict } => check::run(&paths, strict, out),
        Command::Test { paths } => test::run(&paths, out),
        Command::Explain(arguments) => explain::run(&arguments, out),
        Command::Schema => write!(out, "{}", patch_rules::JSON_SCHEMA).map_err(Failure::from),
        Command::Builtin => write!(out, "{}", pod_syncer::BUILTIN_RULES).map_err(Failure::from),
    };
    let Err(failure) = outcome else {
        return ExitCode::SUCCESS;
    };
    match &failure {
        Failure::File(files::Error::Invalid(error)) => eprint!("{}", diagnostic("error", error)),
        // A reader such as `head` has closed the pipe, which needs no message.
        Failure::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        _ => eprintln!("error: {failure}"),
    }
    ExitCode::from(match failure {
        Failure::File(files::Error::Invalid(_)) | Failure::Verdict(_) => 1,
        Failure::File(_) | Failure::Usage(_) | Failure::Output(_) => 2,
    })
}

/// Returns the built-in rules, followed by those of the files at `paths`.
fn load(paths: &[PathBuf]) -> Result<Rules, Failure> {
    let files = files::read(paths)?;
    if files.is_empty() {
        return Err(Failure::Usage("found no *.yaml or *.yml file".into()));
    }
    Ok(files::compile(&files)?)
}

/// Formats the message as a compiler does, followed by the offending line and a caret.
fn diagnostic(level: &str, error: &patch_rules::Error) -> String {
    // Only this many characters are shown, because a JSON file may be one long line.
    const SHOWN: usize = 160;
    let (file, line, column) = (error.file(), error.line(), error.column());
    let skipped = column.saturating_sub(SHOWN * 3 / 4);
    let source = error.source_line().chars().skip(skipped).take(SHOWN);
    let source: String = source
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect();
    let mut text = format!("{file}:{line}:{column}: {level}: {}\n", error.message());
    if !source.trim().is_empty() {
        let caret = column - skipped;
        text += &format!("{line:>5} | {source}\n{:>5} | {:>caret$}\n", "", "^");
    }
    text
}
