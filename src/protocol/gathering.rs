//! Collects the start of a frame that spans segments, for protocols whose frames say how long they are.

use std::borrow::Cow;

#[derive(Default)]
pub(super) struct Gathering(Vec<u8>);

/// So many bytes were taken from a segment, and they may have completed what was needed.
pub(super) struct Gathered<'a> {
    pub(super) used: usize,
    pub(super) whole: Option<Cow<'a, [u8]>>,
}

impl Gathering {
    /// Takes bytes until there are as many as `needed` asks for. Given too few to tell, that asks for some more.
    #[inline]
    pub(super) fn add<'a>(
        &mut self,
        data: &'a [u8],
        needed: impl Fn(&[u8]) -> Result<usize, &'static str>,
    ) -> Result<Gathered<'a>, &'static str> {
        if self.0.is_empty()
            && let Some(whole) = data.get(..needed(data)?)
        {
            return Ok(Gathered { used: whole.len(), whole: Some(whole.into()) });
        }
        let before = self.0.len();
        loop {
            let used = self.0.len() - before;
            let lacking = needed(&self.0).inspect_err(|_| self.0.truncate(before))?.saturating_sub(self.0.len());
            if lacking == 0 || used == data.len() {
                return Ok(Gathered { used, whole: (lacking == 0).then(|| self.take().into()) });
            }
            self.0.extend_from_slice(&data[used..data.len().min(used + lacking)]);
        }
    }

    pub(super) fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.0)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }
}
