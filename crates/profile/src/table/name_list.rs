//! The names after `--comms`, `--dsos`, `--symbols` and `--region`.
//!
//! Commas separate them, but a name may hold commas too, as `map<int, long>` does. So the text is
//! not split. Each name of the recording is looked for in it instead.

use corescope_files::printable;

/// The text that selects `name` and nothing else.
pub fn exactly(name: &str) -> String {
    name.trim().replace(',', r"\,")
}

/// Whether `list` has `name`: as it is or as it is printed, with its commas plain or as `\,`.
/// With `in_folders`, a path that ends in the name stands for it.
pub(crate) fn lists(list: &str, name: &str, in_folders: bool) -> bool {
    let has = |name: &str| {
        let is_item = |(start, _): (usize, &str)| {
            let (before, after) = (&list[..start], list[start + name.len()..].trim_start());
            let is_in_folder = in_folders && before.ends_with('/');
            let begins = is_in_folder || is_between_items(list, before.trim_end());
            // A report marks inlined functions so.
            let after = after
                .strip_prefix("(inlined)")
                .unwrap_or(after)
                .trim_start();
            begins && (after.is_empty() || after.starts_with(','))
        };
        list.match_indices(name).any(is_item)
    };
    let in_either_form = |name: &str| has(name) || name.contains(',') && has(&exactly(name));
    let shown = printable(name.trim());
    in_either_form(name.trim()) || shown != name.trim() && in_either_form(&shown)
}

/// The items of `list`, taking every comma outside brackets for a separator.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    let commas = list.match_indices(',').map(|(at, _)| at);
    let ends = commas.filter(move |at| is_between_items(list, &list[..=*at]));
    let mut start = 0;
    ends.chain([list.len()])
        .map(move |end| list[std::mem::replace(&mut start, end + 1)..end].trim())
}

/// Whether an item of `list` may begin after its part `before`.
fn is_between_items(list: &str, before: &str) -> bool {
    let depth = |text: &str| {
        let count = |brackets: &str| text.matches(|it| brackets.contains(it)).count() as isize;
        count("<([{") - count(">)]}")
    };
    // Brackets that do not pair up, as in `operator<`, say nothing.
    let is_outside_brackets = || depth(before) <= 0 || depth(list) != 0;
    before.is_empty() || before.ends_with(',') && !before.ends_with(r"\,") && is_outside_brackets()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_whatever_it_holds() {
        for (list, name, is_listed) in [
            (" main , parse ", "parse", true),
            ("main,parser", "parse", false),
            ("main,hot<int, long>,parse", "hot<int, long>", true),
            ("main,hot<int, long>,parse", "parse", true),
            ("f<A, B, C>", "B", false),
            ("operator<,parse", "parse", true),
            ("S::operator,", "S::operator,", true),
            ("a,b", "a,b", true),
            (r"a\,b", "a,b", true),
            (r"a\,b", "b", false),
            (r"a\,b", "a", false),
            (r"two\nlines", "two\nlines", true),
            ("mix (inlined)", "mix", true),
            ("net/http.serve", "http.serve", false),
        ] {
            assert_eq!(lists(list, name, false), is_listed, "{name} in {list}");
        }
        assert!(lists("/usr/lib/libc.so.6,app", "libc.so.6", true));
        assert!(!lists("/srv/app/libc.so.6", "app", true));
        assert!(items("a, f<b, c>,d").eq(["a", "f<b, c>", "d"]));
    }
}
