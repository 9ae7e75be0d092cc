//! A file that takes the place of an old one only once it is whole.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

pub(super) struct NewFile {
    file: File,
    /// These are the file's present name, which is removed on a drop, and the name of the old one.
    replacement: Option<(TempPath, PathBuf)>,
}

impl From<File> for NewFile {
    fn from(file: File) -> NewFile {
        NewFile { file, replacement: None }
    }
}

impl NewFile {
    pub(super) fn create(path: &Path) -> io::Result<NewFile> {
        let has_old_content = path.metadata().is_ok_and(|old| old.is_file() && old.len() > 0);
        if !has_old_content {
            return File::create(path).map(NewFile::from);
        }
        // A file that may not be written may not be replaced either.
        let old = File::options().write(true).open(path)?;
        let target = path.canonicalize()?;
        let folder = target.parent().unwrap_or(&target);
        let (file, name) = match tempfile::Builder::new().prefix(".amqp-pcap-").tempfile_in(folder) {
            Ok(temporary) => temporary.into_parts(),
            // The folder is closed to this user, so the file can only be written in place.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return File::create(path).map(NewFile::from);
            }
            Err(error) => return Err(error),
        };
        file.set_permissions(old.metadata()?.permissions())?;
        Ok(NewFile { file, replacement: Some((name, target)) })
    }

    /// Makes a file that only its owner may read, and that has its name only once it is whole.
    pub(super) fn create_private(path: &Path) -> io::Result<NewFile> {
        if path.metadata().is_ok_and(|old| !old.is_file()) {
            return File::create(path).map(NewFile::from);
        }
        let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let folder = target.parent().unwrap_or(&target);
        // The error of the temporary file would name that file.
        folder.metadata()?;
        let (file, name) = tempfile::Builder::new().prefix(".amqp-pcap-").tempfile_in(folder)?.into_parts();
        Ok(NewFile { file, replacement: Some((name, target)) })
    }

    /// Gives standard output without the standard library's line buffer, which would search every batch for its last
    /// newline.
    pub(super) fn stdout() -> io::Result<NewFile> {
        #[cfg(unix)]
        let own = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?;
        #[cfg(windows)]
        let own = std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned()?;
        Ok(File::from(own).into())
    }

    pub(super) fn finish(&mut self) -> io::Result<()> {
        match self.replacement.take() {
            Some((name, target)) => Ok(name.persist(target)?),
            None => Ok(()),
        }
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
