//! Why a sweep's instances failed.

use anyhow::Result;
use evalmill_base::ids::SweepId;
use rusqlite::Row;
use serde::Serialize;

use evalmill_archive::Archive;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Failure {
    pub error: String,
    pub instances: u32,
}

/// The three commonest errors, the commonest first.
pub fn commonest(archive: &Archive, sweep: SweepId) -> Result<Vec<Failure>> {
    let mut query = archive.connection().prepare_cached(
        "SELECT error, count(*) FROM results WHERE cell IN (SELECT row FROM cells WHERE sweep = ? AND ordinal IS NOT NULL) \
         AND position IS NOT NULL AND outcome = 'failed' AND error IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3",
    )?;
    let read = |row: &Row<'_>| Ok(Failure { error: row.get(0)?, instances: row.get(1)? });
    Ok(query.query_map([sweep], read)?.collect::<Result<_, _>>()?)
}
