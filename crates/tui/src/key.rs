//! The keys that the view knows.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Char(char),
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Home,
    End,
    Enter,
    Escape,
    Tab,
    BackTab,
    Backspace,
    ClearLine,
    Help,
}

impl Key {
    pub fn of(event: KeyEvent) -> Option<Self> {
        let is_control = event.modifiers.contains(KeyModifiers::CONTROL);
        Some(match event.code {
            KeyCode::Char(letter) if is_control => match letter {
                'h' => Self::Backspace,
                'j' => Self::Enter,
                'u' => Self::ClearLine,
                'p' => Self::Up,
                'n' => Self::Down,
                'b' => Self::PageUp,
                'f' => Self::PageDown,
                _ => return None,
            },
            KeyCode::Char(letter) => Self::Char(letter),
            KeyCode::Up => Self::Up,
            KeyCode::Down => Self::Down,
            KeyCode::Left => Self::Left,
            KeyCode::Right => Self::Right,
            KeyCode::PageUp => Self::PageUp,
            KeyCode::PageDown => Self::PageDown,
            KeyCode::Home => Self::Home,
            KeyCode::End => Self::End,
            KeyCode::Enter => Self::Enter,
            KeyCode::Esc => Self::Escape,
            KeyCode::Tab => Self::Tab,
            KeyCode::BackTab => Self::BackTab,
            KeyCode::Backspace => Self::Backspace,
            KeyCode::F(1) => Self::Help,
            _ => return None,
        })
    }

    pub fn is_movement(self) -> bool {
        use Key::{Char, Down, End, Home, PageDown, PageUp, Right, Up};
        matches!(
            self,
            Up | Down | Right | PageUp | PageDown | Home | End | Char(' ')
        )
    }
}
