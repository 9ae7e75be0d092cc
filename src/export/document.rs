//! Joins rendered batches into one document.

use std::io::{self, Write};

use super::{Format, Options, fields};

pub(crate) struct Document<W> {
    pub(crate) out: W,
    format: Format,
    is_empty: bool,
}

impl<W: Write> Document<W> {
    pub(crate) fn begin(options: &Options, mut out: W) -> io::Result<Document<W>> {
        let mut head = Vec::new();
        match options.format {
            Format::Csv => fields::write_csv_header(&options.fields, &mut head),
            Format::Wireshark | Format::Zipkin => head.push(b'['),
            _ => {}
        }
        out.write_all(&head)?;
        Ok(Document { out, format: options.format, is_empty: true })
    }

    pub(crate) fn append(&mut self, rendered: &[u8]) -> io::Result<()> {
        if rendered.is_empty() {
            return Ok(());
        }
        let mut start = 0;
        let lines =
            memchr::memchr_iter(b'\n', rendered).map(|end| &rendered[std::mem::replace(&mut start, end + 1)..end]);
        let leading_comma = usize::from(std::mem::take(&mut self.is_empty));
        match self.format {
            Format::Wireshark => self.out.write_all(&rendered[leading_comma..]),
            Format::Zipkin => {
                let items: Vec<&[u8]> = lines.flat_map(|line| [b",\n", line]).collect();
                self.out.write_all(&items.concat()[leading_comma..])
            }
            Format::Otlp => {
                let documents: Vec<Vec<u8>> =
                    lines.flat_map(|line| [self.format.list(&[line]), b"\n".into()]).collect();
                self.out.write_all(&documents.concat())
            }
            _ => self.out.write_all(rendered),
        }
    }

    pub(crate) fn end(mut self) -> io::Result<W> {
        if matches!(self.format, Format::Wireshark | Format::Zipkin) {
            self.out.write_all(b"\n]\n")?;
        }
        Ok(self.out)
    }
}
