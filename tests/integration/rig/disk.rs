//! A disk that can be full, for the processes that are started with its environment.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

pub type Environment = Vec<(&'static str, PathBuf)>;

pub struct Disk(TempDir);

impl Disk {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        let mut rustc = Command::new("rustc");
        rustc.args(["--edition=2024", "--crate-type=cdylib", "-Dwarnings", "tests/servers/full_disk.rs", "-o"]);
        assert!(rustc.arg(folder.path().join("library")).status().unwrap().success());
        Self(folder)
    }

    pub fn environment(&self) -> Environment {
        let names = [("LD_PRELOAD", "library"), ("FULL_DISK", "full"), ("FULL_DISK_HIT", "hit")];
        names.map(|(variable, name)| (variable, self.0.path().join(name))).into()
    }

    pub fn fill(&self) {
        let _ = fs::remove_dir(self.0.path().join("hit"));
        fs::write(self.0.path().join("full"), "").unwrap();
    }

    pub fn has_refused(&self) -> bool {
        self.0.path().join("hit").exists()
    }

    pub fn free(&self) {
        fs::remove_file(self.0.path().join("full")).unwrap();
    }
}
