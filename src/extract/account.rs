//! What the user is told of an extract.

/// What an extract holds, and what it had to leave out.
#[derive(Debug, Default)]
pub(crate) struct Account {
    pub(crate) messages: u64,
    pub(crate) connections: u64,
    pub(crate) packets: u64,
    /// So many selected messages got no comment, for lack of room.
    pub(crate) uncommented: u64,
    /// These fragments, of any connection, never made a whole packet.
    pub(crate) stray_fragments: u64,
    /// No byte of these connections was understood, so they hold only zeros.
    pub(crate) zeroed_connections: u64,
    /// The other connections have so many bytes that were not understood.
    pub(crate) zeroed_bytes: u64,
    pub(crate) tls_connections: u64,
    pub(crate) has_keys: bool,
}
