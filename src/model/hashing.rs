//! The hash tables that the whole crate uses. Their order of iteration must reach no output.

pub(crate) type HashMap<K, V> = hashbrown::HashMap<K, V>;

pub(crate) type HashSet<K> = foldhash::HashSet<K>;
