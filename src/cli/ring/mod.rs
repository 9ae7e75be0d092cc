//! The flight recorder: `live -w FOLDER/ --keep 1h`.

#[cfg(feature = "live")]
mod folder;
#[cfg_attr(not(feature = "live"), expect(dead_code, reason = "only the flag is parsed"))]
mod keep;
#[cfg(feature = "live")]
mod recorder;

#[cfg(feature = "live")]
pub(super) use self::keep::Keep;
pub(super) use self::keep::{Bound, bound};
#[cfg(feature = "live")]
pub(super) use self::recorder::Recorder;
