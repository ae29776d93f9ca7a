//! Typing a search or a limit.

use super::App;
use crate::key::Key;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Question {
    Search,
    PercentLimit,
}

pub struct Prompt {
    pub question: Question,
    pub text: String,
    /// The search to return to.
    before: String,
}

impl App<'_> {
    pub(super) fn ask(&mut self, question: Question) {
        self.prompt = Some(Prompt {
            question,
            text: String::new(),
            before: self.selection.search.clone(),
        });
    }

    /// A search takes effect as it is typed.
    pub(super) fn answer(&mut self, key: Key) {
        let Some(mut prompt) = self.prompt.take() else {
            return;
        };
        match key {
            Key::Char(letter) => prompt.text.push(letter),
            Key::Backspace => _ = prompt.text.pop(),
            Key::ClearLine => prompt.text.clear(),
            Key::Escape => {
                self.selection.search = prompt.before;
                return self.refresh();
            }
            _ => {}
        }
        if prompt.question == Question::Search && self.selection.search != prompt.text {
            self.selection.search.clone_from(&prompt.text);
            self.refresh();
            self.listing().0.cursor.at = 0;
        }
        match (key, prompt.question) {
            (Key::Enter, Question::PercentLimit) => self.set_limit(&prompt.text),
            (Key::Enter, Question::Search) => {}
            (Key::Up | Key::Down | Key::PageUp | Key::PageDown, Question::Search) => {
                self.press(key)
            }
            _ => self.prompt = Some(prompt),
        }
    }

    fn set_limit(&mut self, text: &str) {
        let limit = match text.trim().trim_end_matches('%').trim_end() {
            "" => Ok(0.0),
            number => number.parse(),
        };
        match limit {
            Ok(limit) if (0.0..=100.0).contains(&limit) => {
                self.selection.percent_limit = limit;
                self.refresh();
            }
            _ => self.say("The limit is a percentage, from 0 to 100"),
        }
    }
}
