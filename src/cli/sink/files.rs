//! Standard output and files: one, or one for each event or category, packed if their names say so.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;

use super::flags::Options;
use super::writer::{Shortfall, Sink};
use crate::cli::new_file::NewFile;
use crate::export;
use crate::export::{Document, Part};

pub(super) const EVENT: &str = "{event}";
pub(super) const CATEGORY: &str = "{category}";

pub(super) struct FileSink {
    /// Without a template for the file names, the output goes to standard output.
    template: Option<PathBuf>,
    output: export::Options,
    is_live: bool,
    /// The open files are found by event and category.
    open: BTreeMap<(&'static str, &'static str), OpenDocument>,
}

type OpenDocument = (Option<PathBuf>, Document<Box<dyn OutputFile>>);

/// A file, or a compressor in front of one, that has to be closed at the end.
pub(crate) trait OutputFile: Write + Send {
    fn close(&mut self) -> io::Result<()>;
}

impl OutputFile for NewFile {
    fn close(&mut self) -> io::Result<()> {
        self.finish()
    }
}

impl OutputFile for io::Stdout {
    fn close(&mut self) -> io::Result<()> {
        self.flush()
    }
}

impl OutputFile for GzEncoder<NewFile> {
    fn close(&mut self) -> io::Result<()> {
        self.try_finish()?;
        self.get_mut().finish()
    }
}

impl OutputFile for zstd::Encoder<'static, NewFile> {
    fn close(&mut self) -> io::Result<()> {
        self.do_finish()?;
        self.get_mut().finish()
    }
}

fn create(path: Option<&Path>, is_live: bool) -> io::Result<Box<dyn OutputFile>> {
    let Some(path) = path else {
        // A console of Windows takes UTF-16, which only the standard library's own writer gives it.
        if cfg!(windows) && io::stdout().is_terminal() {
            return Ok(Box::new(io::stdout()));
        }
        return Ok(Box::new(NewFile::stdout()?));
    };
    // A live trace is read while it grows, so it has its name from the start.
    let file = if is_live { File::create(path)?.into() } else { NewFile::create(path)? };
    packed(file, path)
}

/// Puts a compressor before the file, if its name asks for one.
pub(in crate::cli) fn packed(file: NewFile, path: &Path) -> io::Result<Box<dyn OutputFile>> {
    Ok(match path.extension().and_then(|extension| extension.to_str()) {
        Some("gz") => Box::new(GzEncoder::new(file, flate2::Compression::fast())),
        Some("zst") => Box::new(zstd::Encoder::new(file, 0)?),
        _ => Box::new(file),
    })
}

fn named(path: Option<&Path>, error: io::Error) -> io::Error {
    let name = path.map_or("standard output".into(), |path| path.display().to_string());
    io::Error::new(error.kind(), format!("cannot write {name}: {error}"))
}

impl FileSink {
    pub(super) fn open(path: Option<&Path>, options: &Options<'_>) -> io::Result<FileSink> {
        let mut files = FileSink {
            template: path.map(Path::to_path_buf),
            output: options.output.clone(),
            is_live: options.is_live,
            open: BTreeMap::new(),
        };
        if !files.output.split.by_event && !files.output.split.by_category {
            files.write(&Part { event: "", category: "", bytes: Vec::new() })?;
        }
        Ok(files)
    }
}

impl Sink for FileSink {
    fn write(&mut self, part: &Part) -> io::Result<()> {
        let (path, document) = match self.open.entry((part.event, part.category)) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(new) => {
                let fill = |text: &str| text.replace(EVENT, part.event).replace(CATEGORY, part.category).into();
                let path = self.template.as_ref().map(|template| template.to_str().map_or(template.clone(), fill));
                let document = create(path.as_deref(), self.is_live).and_then(|out| Document::begin(&self.output, out));
                new.insert((path.clone(), document.map_err(|error| named(path.as_deref(), error))?))
            }
        };
        let written =
            document.append(&part.bytes).and_then(|()| if self.is_live { document.out.flush() } else { Ok(()) });
        written.map_err(|error| named(path.as_deref(), error))
    }

    fn finish(self: Box<Self>) -> io::Result<Option<Shortfall>> {
        for (path, document) in self.open.into_values() {
            document.end().and_then(|mut out| out.close()).map_err(|error| named(path.as_deref(), error))?;
        }
        Ok(None)
    }
}
