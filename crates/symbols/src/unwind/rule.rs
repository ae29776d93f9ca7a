//! How to get from one frame to its caller.

pub(super) struct Rule {
    pub action: Action,
    /// The frame above was interrupted, and is not in a call.
    pub is_signal_frame: bool,
    /// The frame pointer points to this frame's own record.
    pub has_frame_record: bool,
    /// The frame keeps a register just below its stack pointer, as Go's do on aarch64.
    pub saves_below_sp: bool,
    /// Not from the toolchain's unwind data.
    pub is_guess: bool,
}

pub(super) enum Action {
    Offsets(Offsets),
    General(Box<General>),
    /// Just after the `clone` system call: the new thread has no caller, the old one has.
    AfterClone(Offsets),
    /// The stack pointer may be on another stack than the caller, so only the frame pointer leads on.
    SwitchesStack {
        may_be_root: bool,
    },
    /// The first function on its stack. A coroutine's may still link to the code that resumed it.
    Root,
    /// The first function of a goroutine or of one of Go's threads, whose frame pointer is stale.
    Outermost,
    /// Nothing is known but that the frame pointer is still that of a caller.
    Frameless,
    Unknown,
}

impl Rule {
    pub const UNKNOWN: Rule = Rule::guess(Action::Unknown);

    pub const fn known(action: Action) -> Rule {
        Rule {
            action,
            is_signal_frame: false,
            has_frame_record: false,
            saves_below_sp: false,
            is_guess: false,
        }
    }

    pub const fn guess(action: Action) -> Rule {
        Rule {
            action,
            is_signal_frame: false,
            has_frame_record: false,
            saves_below_sp: false,
            is_guess: true,
        }
    }
}

/// Enough for every callee-saved register of RISC-V, which has the most.
const MAX_SAVED: usize = 13;

/// The common rule: the CFA is a register plus a constant, and registers are saved near it.
#[derive(Clone, Copy)]
pub(super) struct Offsets {
    pub cfa_offset: i32,
    pub cfa_register: u8,
    pub return_register: u8,
    pub saves_return_address: bool,
    count: u8,
    registers: [u8; MAX_SAVED],
    offsets: [i16; MAX_SAVED],
}

impl Offsets {
    /// `None` if it does not fit this compact form.
    pub fn new(
        (cfa_register, cfa_offset): (u8, i64),
        return_register: u8,
        saved: impl IntoIterator<Item = (u8, i64)>,
    ) -> Option<Offsets> {
        let mut rule = Offsets {
            cfa_offset: cfa_offset.try_into().ok()?,
            cfa_register,
            return_register,
            saves_return_address: false,
            count: 0,
            registers: [0; MAX_SAVED],
            offsets: [0; MAX_SAVED],
        };
        for (register, offset) in saved {
            let index = usize::from(rule.count);
            *rule.registers.get_mut(index)? = register;
            rule.offsets[index] = offset.try_into().ok()?;
            rule.saves_return_address |= register == return_register;
            rule.count += 1;
        }
        Some(rule)
    }

    /// Each saved register, and its distance from the CFA.
    #[inline]
    pub fn saved(&self) -> impl Iterator<Item = (u8, i64)> {
        let pairs = self
            .registers
            .iter()
            .zip(&self.offsets)
            .take(self.count.into());
        pairs.map(|(&register, &offset)| (register, offset.into()))
    }

    pub fn offset_of(&self, register: u8) -> Option<i64> {
        self.saved()
            .find(|saved| saved.0 == register)
            .map(|saved| saved.1)
    }
}

/// Any rule that DWARF can state.
pub(super) struct General {
    pub cfa: Value,
    pub registers: Vec<(u8, Value)>,
    /// `None` leaves it in `return_register`.
    pub return_address: Option<Value>,
    pub return_register: u8,
}

#[derive(Clone)]
pub(super) enum Value {
    Undefined,
    /// A register plus a constant.
    Register(u8, i64),
    /// What is stored at a register plus a constant.
    AtRegister(u8, i64),
    /// The CFA plus a constant.
    Cfa(i64),
    /// What is stored at the CFA plus a constant.
    AtCfa(i64),
    Expression(Box<[u8]>),
    AtExpression(Box<[u8]>),
}
