//! Each module uses only those that `lib.rs` lists before it.

use std::path::Path;

fn sources(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => std::fs::read_to_string(path).unwrap_or_default(),
    }
}

#[test]
fn modules_depend_one_way() {
    let root = sources(Path::new("src/lib.rs"));
    let modules: Vec<&str> = root.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    assert!(modules.len() > 10);
    for (place, module) in modules.iter().enumerate() {
        let text = sources(Path::new(&format!("src/{module}"))) + &sources(Path::new(&format!("src/{module}.rs")));
        assert!(!text.is_empty(), "{module}");
        for later in &modules[place + 1..] {
            let path = regex::Regex::new(&format!(r"crate::(\{{[^}}]*)?\b{later}\b")).unwrap();
            assert!(!path.is_match(&text), "{module} uses {later}");
        }
    }
}
