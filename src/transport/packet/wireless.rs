//! IEEE 802.11 data frames, in which an LLC/SNAP header gives the EtherType.

use super::layer::{Layer, typed};

/// Gives `None` for a data frame whose content cannot be read, such as an encrypted one.
pub(super) fn frame(data: &[u8]) -> Option<Layer<'_>> {
    let Some(&[control, flags]) = data.first_chunk() else { return Some(Layer::Short) };
    // Management and control frames carry no packets, and neither do the "null" kinds of data frame.
    if control & 0x4f != 0x08 {
        return Some(Layer::Other);
    }
    let has_fourth_address = flags & 0x03 == 0x03;
    let has_qos = control & 0x80 != 0;
    let has_ht_control = has_qos && flags & 0x80 != 0;
    let length = 24 + 6 * usize::from(has_fourth_address) + 2 * usize::from(has_qos) + 4 * usize::from(has_ht_control);
    if data.len() < length + 8 {
        return Some(Layer::Short);
    }
    // Some drivers pad the header to whole words. Those that decrypt may leave the "protected" flag set.
    [length, length.next_multiple_of(4)].into_iter().find_map(|start| match &data[start..] {
        body @ [0xaa, 0xaa, 0x03, 0, 0, 0 | 0xf8, ..] => Some(typed(body, 6, 8)),
        _ => None,
    })
}

/// Reads a frame behind the header that monitor mode adds.
pub(super) fn radiotap(data: &[u8]) -> Option<Layer<'_>> {
    let [0, _, low, high, ..] = *data else { return Some(Layer::Short) };
    data.get(usize::from(u16::from_le_bytes([low, high]))..).map_or(Some(Layer::Short), frame)
}

/// Reads a frame that is said to be Ethernet, if it has both the header of a data frame and SNAP in its place.
pub(super) fn mislabelled(data: &[u8]) -> Option<Layer<'_>> {
    frame(data).filter(|layer| matches!(layer, Layer::Typed(..)))
}
