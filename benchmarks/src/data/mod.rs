//! The folder of benchmark files, and how files get there.

mod download;
mod pinned;

use std::path::PathBuf;

use evalmill_base::problem::Problem;

pub use pinned::DataFile;
pub(crate) use pinned::sha256_of;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DataSource {
    /// `None` is the user's cache folder.
    pub dir: Option<PathBuf>,
    /// A server that is laid out as the data folder is, in place of the public sources.
    pub mirror: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FileState {
    Missing,
    /// It has the published bytes.
    Verified,
    /// It has other bytes, and is used as it is.
    Changed,
    /// The same data in another layout is used in its place.
    StandIn,
}

impl DataSource {
    pub fn folder(&self) -> Result<PathBuf, Problem> {
        let cache = || Some(dirs::cache_dir()?.join("evalmill").join("datasets"));
        self.dir.clone().or_else(cache).ok_or_else(|| {
            Problem::new(
                "this user has no cache folder",
                "set EVALMILL_DATA_DIR to a folder for benchmark files",
            )
        })
    }

    pub fn state(&self, file: DataFile) -> Result<FileState, Problem> {
        let path = self.folder()?.join(file.name);
        Ok(match self.present(file)? {
            None => FileState::Missing,
            Some(name) if name != file.name => FileState::StandIn,
            Some(_) => match file.is_at(&path).map_err(|error| unreadable(&path, &error))? {
                true => FileState::Verified,
                false => FileState::Changed,
            },
        })
    }

    /// Downloads those of `files` that are missing, and says how many that was.
    pub async fn fetch(&self, files: &[DataFile]) -> Result<usize, Problem> {
        let mut missing = Vec::new();
        for &file in files {
            if self.present(file)?.is_none() {
                missing.push(file);
            }
        }
        if !missing.is_empty() {
            download::all(&missing, &self.folder()?, self.mirror.as_deref()).await?;
        }
        Ok(missing.len())
    }

    /// The name under which `file`, or its stand-in, is in the folder.
    pub(crate) fn present(&self, file: DataFile) -> Result<Option<&'static str>, Problem> {
        for name in [file.name].into_iter().chain(file.stand_in()) {
            let path = self.folder()?.join(name);
            if path.try_exists().map_err(|error| unreadable(&path, &error))? {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }
}

pub(crate) fn unreadable(path: &std::path::Path, error: &std::io::Error) -> Problem {
    let remedy = "check that EVALMILL_DATA_DIR is a folder that you may read";
    Problem::new(format!("cannot read {}: {error}", path.display()), remedy)
}
