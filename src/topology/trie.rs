//! The patterns of a topic exchange, word by word, so that a key meets only those that begin as it does.

use smallvec::{SmallVec, smallvec};

use crate::model::{HashMap, Name, topic_words};

const ROOT: usize = 0;

/// The nodes lie in a list and not in each other, so that no length of a pattern recurses.
#[derive(Debug, Default)]
pub(super) struct Trie {
    nodes: Vec<Node>,
    free: Vec<usize>,
}

#[derive(Debug, Default)]
struct Node {
    children: HashMap<Name, usize>,
    /// Its word is `#`, so it takes any further words too.
    repeats: bool,
    /// This pattern ends here.
    pattern: Option<Name>,
}

type Places = SmallVec<[usize; 8]>;

impl Trie {
    pub(super) fn len(&self) -> usize {
        self.nodes.len() - self.free.len()
    }

    fn child(&self, place: usize, word: &[u8]) -> Option<usize> {
        self.nodes[place].children.get(word).copied()
    }

    pub(super) fn insert(&mut self, pattern: &Name) {
        if self.nodes.is_empty() {
            self.nodes.push(Node::default());
        }
        let mut place = ROOT;
        for word in topic_words(pattern) {
            place = self.child(place, word).unwrap_or_else(|| self.add_child(place, word));
        }
        self.nodes[place].pattern = Some(pattern.clone());
    }

    fn add_child(&mut self, parent: usize, word: &[u8]) -> usize {
        let place = self.free.pop().unwrap_or_else(|| {
            self.nodes.push(Node::default());
            self.nodes.len() - 1
        });
        self.nodes[place] = Node { repeats: word == b"#", ..Node::default() };
        self.nodes[parent].children.insert(word.into(), place);
        place
    }

    /// The pattern must have been inserted.
    pub(super) fn remove(&mut self, pattern: &[u8]) {
        let mut path = Vec::new();
        let mut place = ROOT;
        for word in topic_words(pattern) {
            let Some(child) = self.child(place, word) else { return };
            path.push((place, word));
            place = child;
        }
        self.nodes[place].pattern = None;
        while self.nodes[place].pattern.is_none()
            && self.nodes[place].children.is_empty()
            && let Some((parent, word)) = path.pop()
        {
            self.nodes[place] = Node::default();
            self.nodes[parent].children.remove(word);
            self.free.push(place);
            place = parent;
        }
    }

    /// Gives each pattern that matches the key, once.
    pub(super) fn matches(&self, key: &[u8]) -> impl Iterator<Item = &Name> + use<'_> {
        let mut places = if self.nodes.is_empty() { Places::new() } else { self.skip_hashes(smallvec![ROOT]) };
        for word in topic_words(key) {
            let mut next = Places::new();
            for &place in &places {
                next.extend(self.child(place, word));
                next.extend(self.child(place, b"*"));
                next.extend(self.nodes[place].repeats.then_some(place));
            }
            places = self.skip_hashes(next);
        }
        places.into_iter().filter_map(|place| self.nodes[place].pattern.as_ref())
    }

    /// Adds the places that need no further word, as `#` also stands for none.
    fn skip_hashes(&self, mut places: Places) -> Places {
        places.sort_unstable();
        places.dedup();
        let given = places.len();
        let mut next = 0;
        while let Some(&place) = places.get(next) {
            // A node has one parent, so it can be here already only as one of those given.
            let child = self.child(place, b"#").filter(|child| places[..given].binary_search(child).is_err());
            places.extend(child);
            next += 1;
        }
        places
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::model::{seeded, topic_matches};

    fn words() -> impl Strategy<Value = Name> {
        vec(select(&["a", "b", "", "*", "#"][..]), 0..5).prop_map(|words| words.join(".").into())
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn finds_what_a_scan_finds(toggled in vec(words(), 0..40), keys in vec(words(), 8)) {
            let mut trie = Trie::default();
            let mut patterns = BTreeSet::new();
            for pattern in toggled {
                if patterns.remove(&pattern) {
                    trie.remove(&pattern);
                } else {
                    trie.insert(&pattern);
                    patterns.insert(pattern);
                }
            }
            for key in keys {
                let mut found: Vec<&Name> = trie.matches(&key).collect();
                found.sort();
                let scanned: Vec<&Name> = patterns.iter().filter(|pattern| topic_matches(pattern, &key)).collect();
                prop_assert_eq!(found, scanned);
            }
            for pattern in &patterns {
                trie.remove(pattern);
            }
            prop_assert!(trie.len() <= 1);
        }
    }
}
