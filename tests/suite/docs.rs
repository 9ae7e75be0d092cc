//! The commands in the README and the manual.

use std::path::PathBuf;

use crate::run::command;

fn pages() -> Vec<PathBuf> {
    let manual = std::fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path());
    manual.filter(|path| path.extension().is_some_and(|own| own == "md")).chain(["README.md".into()]).collect()
}

/// `TRYCMD=overwrite` rewrites the output in the pages.
#[test]
fn console_blocks_show_the_real_output() {
    let cases = trycmd::TestCases::new();
    cases.register_bin("amqp-pcap", PathBuf::from(env!("CARGO_BIN_EXE_amqp-pcap")));
    pages().iter().for_each(|page| _ = cases.case(page));
}

/// These need a network or the reader's own files. clap checks all that comes before `--help`.
#[test]
fn shell_blocks_use_real_flags() {
    let mut checked = 0;
    for page in pages() {
        let text = std::fs::read_to_string(&page).unwrap().replace("\\\n", " ");
        let blocks = text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
        for line in blocks.flat_map(str::lines) {
            let words = shlex::split(line).unwrap_or_default();
            let is_start = |pair: &[String]| {
                pair[0] == "amqp-pcap"
                    && ["analyze", "live", "top", "proxy", "extract", "replay", "snapshot"].contains(&&*pair[1])
            };
            let Some(start) = words.windows(2).position(is_start) else { continue };
            let own = words[start + 1..].iter().map(String::as_str).take_while(|word| !["|", ">", "&"].contains(word));
            let output = command(&own.chain(["--help"]).collect::<Vec<_>>(), Vec::new());
            assert_eq!(output.status, 0, "{}: {line}\n{}", page.display(), output.stderr);
            checked += 1;
        }
    }
    assert!(checked > 10);
}

#[test]
fn links_lead_to_files_and_headings_that_exist() {
    let link = regex::Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|own: char| !own.is_alphanumeric() && !"-_".contains(own), "")
    };
    for page in pages() {
        for found in link.captures_iter(&std::fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            assert!(target.exists(), "{}: {}", page.display(), &found[0]);
            if let Some(wanted) = found.get(2) {
                let text = std::fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                assert!(headings.any(|own| anchor(own) == wanted.as_str()), "{}: {}", page.display(), &found[0]);
            }
        }
    }
}
