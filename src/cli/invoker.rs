//! The user who ran sudo, and whom `live` becomes once its interface is open.

use nix::unistd::{Gid, Uid, setgid, setuid};

pub(super) struct Invoker {
    user: Uid,
    group: Gid,
}

impl Invoker {
    pub(super) fn of_sudo() -> Option<Invoker> {
        let number = |variable| std::env::var(variable).ok()?.parse().ok();
        let (user, group) = number("SUDO_UID").zip(number("SUDO_GID")).filter(|_| Uid::effective().is_root())?;
        Some(Invoker { user: Uid::from_raw(user), group: Gid::from_raw(group) })
    }

    pub(super) fn assume(&self) -> nix::Result<()> {
        // nix cannot set the further groups on macOS, so there they stay root's.
        #[cfg(not(target_vendor = "apple"))]
        match nix::unistd::User::from_uid(self.user)?.and_then(|known| std::ffi::CString::new(known.name).ok()) {
            Some(name) => nix::unistd::initgroups(&name, self.group)?,
            None => nix::unistd::setgroups(&[self.group])?,
        }
        setgid(self.group)?;
        setuid(self.user)
    }
}
