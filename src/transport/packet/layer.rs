//! What is left of a packet when a header is off.

pub(super) enum Layer<'a> {
    Ip(&'a [u8]),
    /// The EtherType says what the bytes hold.
    Typed(u16, &'a [u8]),
    /// The packet holds something that cannot carry TCP.
    Other,
    Short,
}

/// Removes a header of `length` bytes that has an EtherType at `type_at`.
pub(super) fn typed(data: &[u8], type_at: usize, length: usize) -> Layer<'_> {
    match (data.get(type_at..), data.get(length..)) {
        (Some(&[high, low, ..]), Some(rest)) => Layer::Typed(u16::from_be_bytes([high, low]), rest),
        _ => Layer::Short,
    }
}
