//! The user's data: sweeps, results, traces and spend, in one SQLite file. Reports need nothing else.

mod books;
mod columns;
mod lock;
mod records;
mod results;
mod sweeps;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use evalmill_base::problem::Problem;
pub use lock::RunLock;
pub use records::*;
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};

const FILE: &str = "archive.db";
const FORMAT: i64 = 1;

pub struct Archive {
    connection: Connection,
    folder: PathBuf,
}

impl Archive {
    /// Opens the archive of a state folder, creating both if need be.
    pub fn create(folder: &Path) -> Result<Self> {
        std::fs::create_dir_all(folder).map_err(|error| unusable(folder, error))?;
        let archive = Self::connect(folder, OpenFlags::default())?;
        let setup = || -> Result<()> {
            evalmill_base::sqlite::use_write_ahead_log(&archive.connection)?;
            archive.atomically(|| {
                if archive.format()? == 0 {
                    archive.connection.execute_batch(include_str!("schema.sql"))?;
                    archive.connection.pragma_update(None, "user_version", FORMAT)?;
                }
                Ok(())
            })
        };
        setup().map_err(|error| unusable(folder, error))?;
        Ok(archive)
    }

    /// `None` where nothing was ever run in this folder. Nothing is created.
    pub fn open(folder: &Path) -> Result<Option<Self>> {
        if !folder.join(FILE).exists() {
            return Ok(None);
        }
        let archive = Self::connect(folder, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
        Ok((archive.format()? > 0).then_some(archive))
    }

    /// The archive and one of its sweeps, for a command that takes a sweep's name.
    pub fn open_sweep(folder: &Path, name: &str) -> Result<(Self, Sweep)> {
        let Some(archive) = Self::open(folder)? else {
            let cause = format!("there is no sweep `{name}`: nothing was run in {}", folder.display());
            return Err(Problem::new(cause, "run one first, or name its state folder with `--state`").into());
        };
        let sweep = archive.find(name)?;
        Ok((archive, sweep))
    }

    /// For queries that only read, and that the methods here do not cover.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// All of `change` is kept, or none of it.
    pub fn atomically<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        let write = || {
            let transaction = Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
            let value = change()?;
            transaction.commit()?;
            anyhow::Ok(value)
        };
        write().with_context(|| format!("cannot write to {}", self.folder.join(FILE).display()))
    }

    /// `read` sees one moment, though a `run` writes meanwhile.
    pub fn snapshot<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.connection.is_autocommit() {
            return read();
        }
        let _transaction = self.connection.unchecked_transaction()?;
        read()
    }

    fn connect(folder: &Path, flags: OpenFlags) -> Result<Self> {
        let path = folder.join(FILE);
        let connection =
            Connection::open_with_flags(&path, flags).map_err(|error| unusable(folder, error))?;
        connection.busy_timeout(Duration::from_secs(60))?;
        connection.set_prepared_statement_cache_capacity(64);
        let archive = Self { connection, folder: folder.into() };
        let format = archive.format().map_err(|error| match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => Problem::new(
                format!("{} is not an archive that can be read: {error}", path.display()),
                "restore it from a backup, or use another folder with `--state`",
            ),
            _ => unusable(folder, error),
        })?;
        if format > FORMAT {
            let cause = format!("{} has format {format} and this evalmill reads {FORMAT}", path.display());
            return Err(Problem::new(cause, "upgrade evalmill; the archive was not changed").into());
        }
        Ok(archive)
    }

    fn format(&self) -> rusqlite::Result<i64> {
        self.connection.pragma_query_value(None, "user_version", |row| row.get(0))
    }
}

fn unusable(folder: &Path, error: impl std::fmt::Display) -> Problem {
    Problem::new(
        format!("cannot use the state folder {}: {error:#}", folder.display()),
        "name a folder that can be written to with `--state` or EVALMILL_STATE_DIR",
    )
}
