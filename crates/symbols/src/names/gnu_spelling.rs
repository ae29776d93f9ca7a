//! Where `cpp_demangle` and GNU's demangler, which perf uses, spell a common name differently.

pub(super) fn respell(name: String) -> String {
    let name = with_literal_suffixes(without_empty_packs(name));
    with_spaced_function_types(without_qualifiers(&name))
}

/// Those of a member function go with its parameters.
fn without_qualifiers(name: &str) -> &str {
    let bare = [" &&", " &", " const"]
        .iter()
        .fold(name, |name, it| name.strip_suffix(it).unwrap_or(name));
    // They may be part of the type in a conversion or in `typeinfo for`.
    if name.contains("operator ") || name.contains(" for ") {
        name
    } else {
        bare
    }
}

/// `function<R(int)>` becomes `function<R (int)>`.
fn with_spaced_function_types(name: &str) -> String {
    let (mut open, mut gaps) = (Vec::new(), Vec::new());
    for (at, byte) in name.bytes().enumerate() {
        match byte {
            b'(' => open.push(at),
            b')' => {
                let Some(start) = open.pop() else { continue };
                let follows_type = name[..start]
                    .ends_with(|it: char| it.is_alphanumeric() || matches!(it, '_' | '>'));
                if follows_type
                    && name[at + 1..].starts_with(['>', ','])
                    && !name[..start].ends_with("operator")
                {
                    gaps.push(start);
                }
            }
            _ => {}
        }
    }
    gaps.sort_unstable();
    let (starts, ends) = (
        [0].into_iter().chain(gaps.clone()),
        gaps.into_iter().chain([name.len()]),
    );
    starts
        .zip(ends)
        .map(|(start, end)| &name[start..end])
        .collect::<Vec<_>>()
        .join(" ")
}

fn without_empty_packs(mut name: String) -> String {
    for (with, without) in [(", , ", ", "), (", >", ">"), (", )", ")")] {
        while name.contains(with) {
            name = name.replace(with, without);
        }
    }
    name
}

/// `(unsigned long)1` becomes `1ul`.
fn with_literal_suffixes(name: String) -> String {
    const SUFFIXES: [(&str, &str); 5] = [
        ("unsigned int)", "u"),
        ("long)", "l"),
        ("unsigned long)", "ul"),
        ("long long)", "ll"),
        ("unsigned long long)", "ull"),
    ];
    let mut pieces = name.split('(');
    let mut result = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let literal = SUFFIXES.iter().find_map(|(cast, suffix)| {
            let value = piece.strip_prefix(cast)?;
            let digits = value.strip_prefix('-').unwrap_or(value);
            let rest = digits.trim_start_matches(|it: char| it.is_ascii_digit());
            (rest.len() < digits.len()).then(|| [&value[..value.len() - rest.len()], suffix, rest])
        });
        result.extend(literal.unwrap_or(["(", piece, ""]));
    }
    result
}
