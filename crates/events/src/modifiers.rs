//! The letters after an event or a group.

use crate::error::{Problem, invalid};

/// The modifiers that were given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Modifiers {
    /// `u`
    pub user: bool,
    /// `k`
    pub kernel: bool,
    /// `h`
    pub hypervisor: bool,
    /// `I`
    pub non_idle: bool,
    /// `G`
    pub guest: bool,
    /// `H`
    pub host: bool,
    /// The number of `p`s, up to 3.
    pub precision: u8,
    /// `P`: the highest precision that opens.
    pub max_precision: bool,
    /// `S`: samples carry the group's counts.
    pub sample_read: bool,
    /// `D`
    pub pinned: bool,
    /// `W`: count the group's members apart if they do not fit together.
    pub weak: bool,
    /// `e`
    pub exclusive: bool,
}

impl Modifiers {
    pub(crate) fn parse(letters: &str) -> Result<Self, Problem> {
        Self::default().with(letters)
    }

    fn with(mut self, letters: &str) -> Result<Self, Problem> {
        for letter in letters.chars().filter(|letter| !letter.is_whitespace()) {
            match letter {
                'u' => self.user = true,
                'k' => self.kernel = true,
                'h' => self.hypervisor = true,
                'I' => self.non_idle = true,
                'G' => self.guest = true,
                'H' => self.host = true,
                'p' if self.precision == 3 => return invalid("the highest precision is 'ppp'"),
                'p' => self.precision += 1,
                'P' => self.max_precision = true,
                'S' => self.sample_read = true,
                'D' => self.pinned = true,
                'W' => self.weak = true,
                'e' => self.exclusive = true,
                _ => {
                    return invalid(format!(
                        "{letter:?} is not a modifier; they are u k h I G H p P S D W e"
                    ));
                }
            }
        }
        Ok(self)
    }

    /// Adds the modifiers of the event's group.
    pub(crate) fn in_group(self, letters: &str, is_leader: bool) -> Result<Self, Problem> {
        let mut merged = self.with(letters)?;
        // A group's other modifiers do not bring guests back in.
        merged.host |= merged != self && self.excludes_guest() && !merged.guest;
        if !is_leader {
            // The kernel takes these two from the leader, and refuses them on a member.
            (merged.pinned, merged.exclusive) = (self.pinned, self.exclusive);
        }
        Ok(merged)
    }

    /// Whether any of `u`, `k` and `h` was given, which leaves the others out.
    pub fn selects_levels(&self) -> bool {
        self.user || self.kernel || self.hypervisor
    }

    /// perf's rule: guests are left out of a plain, user-space or precise event.
    pub fn excludes_guest(&self) -> bool {
        if self.guest || self.host {
            return !self.guest;
        }
        *self == Self::default() || self.user || self.precision > 0
    }

    pub fn excludes_host(&self) -> bool {
        self.guest && !self.host
    }
}
