//! From packets to the cleartext of each connection: link and IP headers, TCP, and the wrappings above it.

pub(crate) mod legs;
pub(crate) mod packet;
pub(crate) mod proxy_header;
pub(crate) mod spool;
pub(crate) mod stored;
pub(crate) mod tcp;
pub(crate) mod tls;
mod tls_layer;
pub(crate) mod websocket;
pub(crate) mod wrapping;
