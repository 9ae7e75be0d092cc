//! Topic patterns: `*` stands for one word, `#` for any number.

/// An empty key has no words.
pub(crate) fn topic_words(text: &[u8]) -> smallvec::SmallVec<[&[u8]; 8]> {
    text.split(|&byte| byte == b'.').filter(|_| !text.is_empty()).collect()
}

pub(crate) fn topic_matches(pattern: &[u8], key: &[u8]) -> bool {
    let pattern = topic_words(pattern);
    let key = topic_words(key);
    let mut at_pattern = 0;
    let mut at_key = 0;
    // Only the latest `#` ever needs to take more words.
    let mut retry = None;
    while at_key < key.len() {
        match (pattern.get(at_pattern), retry) {
            (Some(&b"#"), _) => {
                at_pattern += 1;
                retry = Some((at_pattern, at_key + 1));
            }
            (Some(&word), _) if word == b"*" || word == key[at_key] => {
                at_pattern += 1;
                at_key += 1;
            }
            (_, Some(next)) => {
                (at_pattern, at_key) = next;
                retry = Some((at_pattern, at_key + 1));
            }
            (_, None) => return false,
        }
    }
    pattern[at_pattern..].iter().all(|&word| word == b"#")
}

#[cfg(test)]
mod tests {
    #[test]
    fn matches_as_a_topic_exchange_does() {
        let matches = |(pattern, key): (&str, &str)| super::topic_matches(pattern.as_bytes(), key.as_bytes());
        let yes = [
            ("#", ""),
            ("", ""),
            ("a.#", "a"),
            ("a.*", "a."),
            ("#.b.#.c", "b.x.b.c"),
            ("*.*", "a.b"),
            ("a.#.c", "a.c.c"),
        ];
        let no = [("*", ""), ("a.*", "a"), ("a", "a.b"), ("#.b", "b.a"), ("order.*", "orders.created"), ("", "a")];
        assert_eq!(yes.map(matches), [true; 7]);
        assert_eq!(no.map(matches), [false; 6]);
    }
}
