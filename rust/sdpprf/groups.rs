// SPDX-License-Identifier: GPL-2.0

//! The switches: a group of events each, and `freeze`.

macro_rules! groups {
    ($($group:ident = $name:literal, $default:literal, $about:literal;)+) => {
        /// A switch.
        #[derive(Clone, Copy)]
        pub(crate) enum Group {
            $(#[doc = $about] $group,)+
        }

        impl Group {
            pub(crate) const ALL: &[(Self, &str)] = &[$((Self::$group, $name)),+];
        }

        impl Groups {
            /// Returns what the module's parameters ask for. They do not show in sysfs, where they
            /// would go stale.
            pub(crate) fn initial() -> Self {
                Self(0)$(.with(Group::$group, {
                    support::param!(ON = $name, $default, 0..=1, 0, $about);
                    ON.get() != 0
                }))+
            }
        }
    };
}

groups! {
    Qp = "qp", 1, "Log the life and the errors of queue pairs (default: 1)";
    Cm = "cm", 1, "Log the events of rdma_cm (default: 1)";
    Async = "async", 1, "Log async events on QPs, CQs and SRQs (default: 1)";
    Mr = "mr", 1, "Log memory regions (default: 1)";
    Ports = "ports", 1, "Log port events, and GID and MTU changes (default: 1)";
    Modules = "modules", 1, "Log what other modules pass to prf!() and sdp_prf() (default: 1)";
    Posts = "posts", 0, "Log work requests as they are posted (default: 0)";
    Completions = "completions", 0, "Log work completions (default: 0)";
    Mads = "mads", 0, "Log MADs (default: 0)";
    Freeze = "freeze", 0, "Stop logging at the first QP failure, until cleared (default: 0)";
}

/// The switches that are on.
#[derive(Clone, Copy)]
pub(crate) struct Groups(pub(crate) u32);

impl Groups {
    #[inline]
    pub(crate) fn has(self, group: Group) -> bool {
        self.0 & (1 << group as u32) != 0
    }

    pub(crate) fn with(self, group: Group, on: bool) -> Self {
        let bit = 1 << group as u32;
        Self(if on { self.0 | bit } else { self.0 & !bit })
    }

    /// Applies words such as `posts=1`, or gives [`None`] if one is not of that form.
    pub(crate) fn edited(self, text: &str) -> Option<Self> {
        text.split_ascii_whitespace()
            .try_fold(self, |groups, word| {
                let (name, on) = match word.as_bytes() {
                    [name @ .., b'=', value @ (b'0' | b'1')] => (name, *value == b'1'),
                    _ => return None,
                };
                let (group, _) = Group::ALL.iter().find(|group| group.1.as_bytes() == name)?;
                Some(groups.with(*group, on))
            })
    }
}
