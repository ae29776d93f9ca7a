//! Splits an event list into groups and events, without looking any name up.

use crate::error::{Error, Problem, invalid};

pub struct GroupSyntax<'a> {
    pub text: &'a str,
    pub name: Option<&'a str>,
    pub braced: bool,
    pub events: Vec<EventSyntax<'a>>,
    pub modifiers: &'a str,
}

/// `HEAD` or `HEAD/TERMS/MODIFIERS`. Only a lookup can tell what a colon in `HEAD` means.
pub struct EventSyntax<'a> {
    pub text: &'a str,
    pub head: &'a str,
    pub terms: Option<&'a str>,
    pub modifiers: &'a str,
}

pub fn parse(list: &str) -> Result<Vec<GroupSyntax<'_>>, Error> {
    Scanner { rest: list }.list().map_err(|problem| Error {
        event: list.to_owned(),
        problem,
    })
}

/// The text of each event in a list, with its group's modifiers.
pub fn split_list(list: &str) -> Result<Vec<String>, Error> {
    let spell = |event: &EventSyntax<'_>, modifiers: &str| {
        let has_modifiers = event
            .head
            .rsplit_once(':')
            .is_some_and(|(_, last)| last.chars().all(|letter| "ukhIGHpPSDWe".contains(letter)));
        let needs_colon = !modifiers.is_empty() && event.terms.is_none() && !has_modifiers;
        format!(
            "{}{}{modifiers}",
            event.text,
            if needs_colon { ":" } else { "" }
        )
    };
    let groups = parse(list)?;
    Ok(groups
        .iter()
        .flat_map(|group| {
            group
                .events
                .iter()
                .map(|event| spell(event, group.modifiers))
        })
        .collect())
}

/// The text of each event outside braces, and of each group.
pub fn split_groups(list: &str) -> Result<Vec<&str>, Error> {
    Ok(parse(list)?.iter().map(|group| group.text).collect())
}

/// Splits at each `separator` outside single quotes.
pub fn split_unquoted(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    text.split(move |letter| {
        quoted ^= letter == '\'';
        letter == separator && !quoted
    })
}

/// A decimal or `0x` number.
pub fn number(text: &str) -> Result<u64, Problem> {
    let text = text.trim();
    let parsed = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    parsed.or_else(|_| invalid(format!("{text:?} is not a 64-bit decimal or 0x number")))
}

struct Scanner<'a> {
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    fn list(&mut self) -> Result<Vec<GroupSyntax<'a>>, Problem> {
        let mut groups = vec![self.group()?];
        while self.eat(',') {
            groups.push(self.group()?);
        }
        match self.rest.chars().next() {
            None => Ok(groups),
            Some(stray) => invalid(format!("unexpected {stray:?}; put commas between events")),
        }
    }

    fn group(&mut self) -> Result<GroupSyntax<'a>, Problem> {
        let start = self.rest;
        let name = self.until_delimiter();
        if !self.eat('{') {
            self.rest = start;
            let event = self.event()?;
            return Ok(GroupSyntax {
                text: event.text,
                name: None,
                braced: false,
                events: vec![event],
                modifiers: "",
            });
        }
        let mut events = vec![self.event()?];
        while self.eat(',') {
            events.push(self.event()?);
        }
        if !self.eat('}') {
            return invalid("the group lacks its closing '}'");
        }
        Ok(GroupSyntax {
            name: Some(name).filter(|name| !name.is_empty()),
            braced: true,
            events,
            modifiers: self.modifiers(),
            text: self.since(start),
        })
    }

    fn event(&mut self) -> Result<EventSyntax<'a>, Problem> {
        let start = self.rest;
        let mut head = self.until_delimiter();
        if self.eat('{') {
            return invalid("a group cannot hold another group");
        }
        if head.is_empty() {
            return invalid("an event name is missing; look for a stray comma, slash or brace");
        }
        if crate::breakpoint::strip_prefix(head).is_some() && self.at_breakpoint_length() {
            self.eat('/');
            self.until_delimiter();
            head = self.since(start);
        }
        let (mut terms, mut modifiers) = (None, "");
        if self.eat('/') {
            let inner = split_unquoted(self.rest, '/').next().unwrap_or_default();
            self.rest = &self.rest[inner.len()..];
            if !self.eat('/') {
                return invalid("the terms lack their closing '/'");
            }
            (terms, modifiers) = (Some(inner), self.modifiers());
        }
        Ok(EventSyntax {
            text: self.since(start),
            head,
            terms,
            modifiers,
        })
    }

    fn at_breakpoint_length(&self) -> bool {
        let after_slash = self.rest.strip_prefix('/').unwrap_or_default().trim_start();
        after_slash.starts_with(|first: char| first.is_ascii_digit())
    }

    fn modifiers(&mut self) -> &'a str {
        self.eat(':');
        self.until_delimiter()
    }

    fn until_delimiter(&mut self) -> &'a str {
        let start = self.rest;
        self.rest = start.trim_start_matches(|letter| !matches!(letter, ',' | '{' | '}' | '/'));
        self.since(start)
    }

    fn since(&self, start: &'a str) -> &'a str {
        start[..start.len() - self.rest.len()].trim()
    }

    fn eat(&mut self, expected: char) -> bool {
        let after = self.rest.trim_start().strip_prefix(expected);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }
}
