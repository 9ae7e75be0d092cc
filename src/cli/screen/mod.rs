//! The screen of `top`.

pub(super) mod display;
mod drawing;
mod state;
