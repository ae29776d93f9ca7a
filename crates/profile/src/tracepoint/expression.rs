//! The C expressions of a `print fmt` line.

use super::field::{Field, size_of_type};

/// Bounds the recursion of parsing and evaluating alike.
const MAX_DEPTH: usize = 200;

/// Binary operators, the loosest first.
const PRECEDENCE: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<=", ">=", "<", ">"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

#[derive(Debug)]
pub(super) enum Expression {
    Number(u64),
    Text(String),
    /// By its index among the fields.
    Field(usize),
    Index(Box<Expression>, Box<Expression>),
    Unary(char, Box<Expression>),
    Binary(&'static str, Box<Expression>, Box<Expression>),
    Choice(Box<[Expression; 3]>),
    Cast {
        size: usize,
        signed: bool,
        value: Box<Expression>,
    },
    Call(String, Vec<Expression>),
    /// `{ value, "name" }`.
    Braces(Vec<Expression>),
}

pub(super) fn parse_list(source: &str, fields: &[Field], long_size: u8) -> Option<Vec<Expression>> {
    let mut parser = Parser {
        rest: source.trim(),
        fields,
        long_size,
    };
    parser.list("", 0).filter(|_| parser.rest.is_empty())
}

struct Parser<'a> {
    rest: &'a str,
    fields: &'a [Field],
    long_size: u8,
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> Option<()> {
        self.rest = self.rest.strip_prefix(token)?.trim_start();
        Some(())
    }

    fn word(&mut self) -> &'a str {
        let (word, rest) = self
            .rest
            .split_at(self.rest.find(|c| !is_word(c)).unwrap_or(self.rest.len()));
        self.rest = rest.trim_start();
        word
    }

    fn list(&mut self, close: &str, depth: usize) -> Option<Vec<Expression>> {
        let mut items = Vec::new();
        while close.is_empty() || !self.rest.starts_with(close) {
            items.push(self.choice(depth + 1)?);
            if self.eat(",").is_none() {
                break;
            }
        }
        self.eat(close).map(|()| items)
    }

    fn choice(&mut self, depth: usize) -> Option<Expression> {
        let condition = self.binary(0, depth)?;
        if self.eat("?").is_none() {
            return Some(condition);
        }
        let (yes, (), no) = (
            self.choice(depth + 1)?,
            self.eat(":")?,
            self.choice(depth + 1)?,
        );
        Some(Expression::Choice(Box::new([condition, yes, no])))
    }

    fn operator(&self) -> Option<(usize, &'static str)> {
        let all = PRECEDENCE
            .iter()
            .enumerate()
            .flat_map(|(level, operators)| operators.iter().map(move |it| (level, *it)));
        all.filter(|(_, operator)| self.rest.starts_with(operator))
            .max_by_key(|(_, operator)| operator.len())
    }

    fn binary(&mut self, loosest: usize, mut depth: usize) -> Option<Expression> {
        let mut left = self.unary(depth)?;
        while let Some((level, operator)) = self.operator().filter(|(level, _)| *level >= loosest) {
            self.eat(operator)?;
            depth += 1;
            left = Expression::Binary(operator, left.into(), self.binary(level + 1, depth)?.into());
        }
        Some(left)
    }

    fn unary(&mut self, depth: usize) -> Option<Expression> {
        let first = self.rest.chars().next().filter(|_| depth < MAX_DEPTH)?;
        if "-+!~".contains(first) {
            self.rest = self.rest[1..].trim_start();
            return Some(Expression::Unary(first, self.unary(depth + 1)?.into()));
        }
        if let Some(type_name) = self.cast() {
            let size = size_of_type(type_name, self.long_size).unwrap_or(8);
            let signed = ["int", "long", "short", "s8", "s16", "s32", "s64"]
                .iter()
                .any(|it| type_name.starts_with(it));
            return Some(Expression::Cast {
                size,
                signed,
                value: self.unary(depth + 1)?.into(),
            });
        }
        let value = self.primary(first, depth)?;
        if self.eat("[").is_none() {
            return Some(value);
        }
        let index = self.choice(depth + 1)?;
        self.eat("]")
            .map(|()| Expression::Index(value.into(), index.into()))
    }

    /// Values are always numbers or `REC->…` here, so bare words in parentheses are a type.
    fn cast(&mut self) -> Option<&'a str> {
        let inside = self.rest.strip_prefix('(')?.trim_start();
        let (type_name, rest) =
            inside.split_at(inside.find(|c| !is_word(c) && c != ' ' && c != '*')?);
        let is_type = type_name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && type_name != "REC";
        self.rest = rest.strip_prefix(')').filter(|_| is_type)?.trim_start();
        Some(type_name.trim())
    }

    fn primary(&mut self, first: char, depth: usize) -> Option<Expression> {
        match first {
            '"' => self.text().map(Expression::Text),
            '{' => self
                .eat("{")
                .and_then(|()| self.list("}", depth))
                .map(Expression::Braces),
            '(' if self.eat("(REC)->").is_some() => self.field(),
            '(' => self.eat("(").and_then(|()| self.list(")", depth)?.pop()),
            '\'' => {
                let (character, rest) = self.rest[1..].split_once('\'')?;
                self.rest = rest.trim_start();
                Some(Expression::Number(u64::from(
                    character.parse::<char>().ok()?,
                )))
            }
            '0'..='9' => number(self.word()).map(Expression::Number),
            _ => match self.word() {
                "REC" => self.eat("->").and_then(|()| self.field()),
                "true" => Some(Expression::Number(1)),
                "false" | "NULL" => Some(Expression::Number(0)),
                "__get_str"
                | "__get_rel_str"
                | "__get_dynamic_array"
                | "__get_rel_dynamic_array" => {
                    Some((self.eat("(")?, self.field()?, self.eat(")")?).1)
                }
                name => Some(Expression::Call(
                    name.to_owned(),
                    self.eat("(").and_then(|()| self.list(")", depth))?,
                )),
            },
        }
    }

    fn field(&mut self) -> Option<Expression> {
        let name = self.word();
        self.fields
            .iter()
            .position(|field| field.name == name)
            .map(Expression::Field)
    }

    /// One string literal, or several in a row.
    fn text(&mut self) -> Option<String> {
        let mut text = String::new();
        while let Some(inside) = self.rest.strip_prefix('"') {
            let mut characters = inside.chars();
            loop {
                text.push(match characters.next()? {
                    '"' => break,
                    '\\' => match characters.next()? {
                        'n' => '\n',
                        't' => '\t',
                        other => other,
                    },
                    other => other,
                });
            }
            self.rest = characters.as_str().trim_start();
        }
        Some(text)
    }
}

fn number(word: &str) -> Option<u64> {
    let digits = word.trim_end_matches(['u', 'U', 'l', 'L']);
    match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }).ok(),
    }
}
