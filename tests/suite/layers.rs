//! Each module uses only those that `lib.rs` lists before it, and no file uses itself by way of others.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// A module's path, such as `["model", "time"]`.
type Module = Vec<String>;

static USE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^\s*(pub(?:\(\w+\))? )?use ([^;]+);").unwrap());
static PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?:^|[^:\w])(\w+(?:::\w+)+)").unwrap());

/// The source of each module, without its comments and tests.
struct Sources(BTreeMap<Module, String>);

/// Gives every path of a `use` tree, such as `a::b` and `a::c` for `a::{b, c}`.
fn expand(tree: &str) -> Vec<String> {
    let Some((prefix, list)) = tree.split_once('{') else {
        return tree.split_whitespace().take(1).map(String::from).collect();
    };
    let mut depth = 0;
    let is_separator = |character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        character == ',' && depth == 0
    };
    let branches = list.trim_end().strip_suffix('}').unwrap().split(is_separator);
    branches.flat_map(expand).map(|branch| format!("{}{branch}", prefix.trim())).collect()
}

impl Sources {
    fn of_crate() -> Sources {
        let mut sources = Sources(BTreeMap::new());
        sources.read(Path::new("src"), &[]);
        sources
    }

    fn read(&mut self, folder: &Path, parent: &[String]) {
        for entry in std::fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let name = path.file_stem().unwrap().to_str().unwrap();
            let module = if name == "mod" { parent.to_vec() } else { [parent, &[name.into()]].concat() };
            if path.is_dir() {
                self.read(&path, &module);
            } else if path.extension().is_some_and(|extension| extension == "rs") && name != "lib" && name != "main" {
                let text = std::fs::read_to_string(&path).unwrap();
                let lines = text.lines().take_while(|line| *line != "mod tests {");
                let code: Vec<&str> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
                self.0.insert(module, code.join("\n").replace("pub(in crate::", "pub(in outer::"));
            }
        }
    }

    /// Finds the file that defines what `path` names in `user`, through any re-exports.
    fn definition(&self, user: &Module, path: &str) -> Option<Module> {
        let mut module = user.clone();
        for (place, segment) in path.split("::").enumerate() {
            let child = [&module[..], &[segment.into()]].concat();
            match segment {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => module = child,
                _ if place == 0 => return None,
                _ => return self.reexport(&module, segment).or(Some(module)),
            }
        }
        Some(module)
    }

    fn reexport(&self, module: &Module, name: &str) -> Option<Module> {
        let public = USE.captures_iter(self.0.get(module)?).filter(|statement| statement.get(1).is_some());
        let mut paths = public.flat_map(|statement| expand(&statement[2]));
        self.definition(module, &paths.find(|path| path.ends_with(&format!("::{name}")))?)
    }

    /// Gives the other files that a file uses. To re-export something is not to use it.
    fn used_by(&self, user: &Module) -> BTreeSet<Module> {
        let text = &self.0[user];
        let private = USE.captures_iter(text).filter(|statement| statement.get(1).is_none());
        let mut paths: Vec<String> = private.flat_map(|statement| expand(&statement[2])).collect();
        paths.extend(PATH.captures_iter(&USE.replace_all(text, "")).map(|path| path[1].to_string()));
        paths.iter().filter_map(|path| self.definition(user, path)).filter(|used| used != user).collect()
    }

    /// Gives each use of one file by another that lies on a cycle.
    fn cycles(&self) -> Vec<String> {
        let uses: BTreeMap<&Module, BTreeSet<Module>> = self.0.keys().map(|file| (file, self.used_by(file))).collect();
        let leads_to = |start: &Module, goal: &Module| {
            let mut seen = BTreeSet::new();
            let mut waiting = vec![start];
            while let Some(file) = waiting.pop() {
                if seen.insert(file) {
                    waiting.extend(uses.get(file).into_iter().flatten());
                }
            }
            seen.contains(goal)
        };
        let mut cycles = Vec::new();
        for (user, used) in &uses {
            for other in used.iter().filter(|other| leads_to(other, user)) {
                cycles.push(format!("{} uses {}", user.join("::"), other.join("::")));
            }
        }
        cycles
    }
}

#[test]
fn modules_depend_one_way() {
    let root = std::fs::read_to_string("src/lib.rs").unwrap();
    let declared = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    let layers: Vec<String> = declared.captures_iter(&root).map(|line| line[1].to_string()).collect();
    let layer = |module: &Module| layers.iter().position(|name| *name == module[0]).unwrap();
    let sources = Sources::of_crate();
    assert!(sources.0.len() > 100);
    for user in sources.0.keys() {
        for used in sources.used_by(user) {
            assert!(layer(&used) <= layer(user), "{} uses {}", user.join("::"), used.join("::"));
        }
    }
}

#[test]
fn files_form_no_cycle() {
    let cycles = Sources::of_crate().cycles();
    assert!(cycles.is_empty(), "{}", cycles.join("\n"));
}

#[test]
fn a_cycle_is_found_through_a_reexport() {
    let files = [
        ("a", "mod b;\nmod c;\npub(crate) use self::c::{Other, Thing};"),
        ("a::b", "use crate::{a::{Thing}};"),
        ("a::c", "fn call() { super::b::run() }"),
    ];
    let module = |path: &str| path.split("::").map(String::from).collect();
    let sources = Sources(files.map(|(path, text)| (module(path), text.into())).into());
    assert_eq!(sources.cycles(), ["a::b uses a::c", "a::c uses a::b"]);
}

#[test]
fn only_the_table_reaches_into_a_protocol() {
    let sources = Sources::of_crate();
    let is_folder = |name: &String| sources.0.contains_key(&vec!["protocol".into(), name.clone(), "wire".into()]);
    let mut from_table = 0;
    for user in sources.0.keys() {
        for used in sources.used_by(user).iter().filter(|used| used.get(1).is_some_and(is_folder)) {
            let is_table = *user == ["protocol", "table"];
            from_table += usize::from(is_table);
            // Publishing is done in one protocol, so it needs no table.
            let is_client = *used == ["protocol", "amqp091", "client"];
            // A stream stores its messages in the encoding of AMQP 1.0.
            let is_stored = user.get(1).is_some_and(|name| name == "stream") && used[1] == "amqp10";
            let is_allowed =
                is_table || is_client || is_stored || user.starts_with(&used[..2]) || *user == ["internals"];
            assert!(is_allowed, "{} uses {}", user.join("::"), used.join("::"));
        }
    }
    assert!(from_table >= 2);
}

#[test]
fn only_the_command_line_knows_flags_http_and_terminals() {
    let edge = Regex::new(r"\b(clap|ureq|indicatif|terminal_size|anstream)::").unwrap();
    let sources = Sources::of_crate();
    let users: BTreeSet<&str> =
        sources.0.iter().filter(|(_, text)| edge.is_match(text)).map(|(module, _)| &*module[0]).collect();
    assert_eq!(users, ["cli", "internals"].into());
}
