//! Just enough knowledge of Python to tell code from the text around it.

/// If `code` starts with a string literal, its length. An unclosed one ends where Python would give up.
pub fn string_length(code: &str) -> Option<usize> {
    let quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| code.starts_with(quote))?;
    let mut characters = code.char_indices().skip(quote.len());
    while let Some((at, character)) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            '\n' if quote.len() == 1 => return Some(at),
            _ if code[at..].starts_with(quote) => return Some(at + quote.len()),
            _ => {}
        }
    }
    Some(code.len())
}

/// A line of code, and what was open where it began.
struct Line<'a> {
    text: &'a str,
    in_string: bool,
    in_brackets: bool,
}

fn lines(code: &str) -> Vec<Line<'_>> {
    let (mut lines, mut start, mut string_end, mut depth) = (Vec::new(), 0, 0, 0_usize);
    for text in code.split('\n') {
        lines.push(Line { text, in_string: start < string_end, in_brackets: depth > 0 });
        for (at, character) in text.char_indices().map(|(at, c)| (start + at, c)) {
            match character {
                _ if at < string_end => {}
                '#' => break,
                '(' | '[' | '{' => depth += 1,
                ')' | ']' | '}' => depth = depth.saturating_sub(1),
                _ => string_end = at + string_length(&code[at..]).unwrap_or(0),
            }
        }
        start += text.len() + 1;
    }
    lines
}

/// The number of spaces and tabs with which `line` starts.
pub fn indentation(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

/// Removes the indentation that all statements share. Lines within a string lose only `wrapper_indent`,
/// which belongs to the Markdown around the code and not to the string.
pub fn dedent(code: &str, wrapper_indent: usize) -> String {
    let lines = lines(code);
    let shared = lines.iter().filter(|line| line.starts_statement()).map(|line| indentation(line.text)).min();
    let shared = shared.unwrap_or(0);
    let dedented = lines.iter().map(|line| {
        let width = if line.in_string { wrapper_indent.min(shared) } else { shared };
        &line.text[indentation(line.text).min(width)..]
    });
    dedented.collect::<Vec<_>>().join("\n").trim_start_matches('\n').trim_end().to_owned()
}

impl Line<'_> {
    fn starts_statement(&self) -> bool {
        let text = self.text.trim_start();
        !(self.in_string || self.in_brackets || text.is_empty() || text.starts_with('#'))
    }
}

/// Whether `code` defines the function `name` at its top level.
pub fn defines(code: &str, name: &str) -> bool {
    let is_definition = |line: &Line| {
        line.text
            .strip_prefix("def ")
            .and_then(|rest| rest.split_once('('))
            .is_some_and(|(found, _)| found.trim() == name)
    };
    code.contains("def ") && lines(code).iter().any(|line| line.starts_statement() && is_definition(line))
}

/// Whether text that nothing marks as Python is Python all the same: every top-level line calls, assigns,
/// imports or opens a block. A lone word or number would parse too, but is prose.
pub fn looks_like_code(code: &str) -> bool {
    let lines = lines(code);
    let mut statements =
        lines.iter().filter(|line| line.starts_statement() && indentation(line.text) == 0).peekable();
    statements.peek().is_some() && statements.all(|line| looks_like_statement(line.text.trim_end()))
}

fn looks_like_statement(line: &str) -> bool {
    const BLOCKS: [&str; 12] =
        ["def", "class", "for", "while", "if", "elif", "else", "with", "try", "except", "finally", "async"];
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let word = line.split(|c| !is_name(c)).next().unwrap_or_default();
    let after_path = line.trim_start_matches(|c| is_name(c) || c == '.');
    let assigns = line.split_once('=').is_some_and(|(target, value)| {
        let names = target.trim_end_matches([' ', '+', '-', '*', '/']);
        !value.starts_with('=') && names.split([',', ':']).all(|name| !name.trim().contains(' '))
    });
    match word {
        "import" => true,
        "from" => line.contains(" import "),
        _ if BLOCKS.contains(&word) => line.contains(':') || line.ends_with('('),
        "" => line.starts_with('@'),
        _ if word.starts_with(|c: char| c.is_ascii_digit()) => false,
        _ => assigns || (after_path.starts_with('(') && !line.ends_with(['.', '!', '?'])),
    }
}
