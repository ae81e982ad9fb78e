//! What a terminal would show of printed text once it has stopped redrawing, as progress bars do.

const ESCAPE: &str = "\x1b[";

/// The last state of each line, or `None` if nothing was drawn over.
pub fn last_state(printed: &str) -> Option<String> {
    if !printed.contains(['\r', '\x08', '\x1b']) {
        return None;
    }
    let (mut lines, mut row, mut rest) = (vec![String::new()], 0, printed);
    let (mut is_at_start, mut has_redrawn) = (true, false);
    while let Some(character) = rest.chars().next() {
        if let Some((number, command, after)) = rest.strip_prefix(ESCAPE).and_then(sequence) {
            if matches!(command, 'A' | 'F') {
                row -= number.unwrap_or(1).min(row);
            }
            is_at_start |= matches!(command, 'A' | 'F' | 'G');
            rest = after;
            continue;
        }
        rest = &rest[character.len_utf8()..];
        match character {
            '\r' => is_at_start = true,
            '\x08' => has_redrawn |= lines[row].pop().is_some(),
            '\n' => {
                (row, is_at_start) = (row + 1, true);
                lines.resize(lines.len().max(row + 1), String::new());
            }
            _ => {
                if std::mem::take(&mut is_at_start) {
                    has_redrawn |= !std::mem::take(&mut lines[row]).is_empty();
                }
                lines[row].push(character);
            }
        }
    }
    has_redrawn.then(|| lines.join("\n"))
}

/// The number and the command of the control sequence with which `text` starts, and the text after it.
fn sequence(text: &str) -> Option<(Option<usize>, char, &str)> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || ";?".contains(c));
    let command = rest.chars().next().filter(char::is_ascii_alphabetic)?;
    Some((text[..text.len() - rest.len()].parse().ok(), command, &rest[1..]))
}

#[cfg(test)]
mod tests {
    use super::last_state;

    #[test]
    fn bars_collapse_to_their_last_state() {
        for (printed, shown) in [
            ("start\n\r1 of 3\r2 of 3\r3 of 3\ndone\n", "start\n3 of 3\ndone\n"),
            ("१०%\r१००%\r", "१००%"),
            ("\r 50%\r    \rresult\n", "result\n"),
            ("1/2\x08\x08\x08\r2/2\n", "2/2\n"),
            ("\r\x1b[2K\x1b[32m1%\x1b[0m\r\x1b[2K\x1b[32m9%\x1b[0m\r\n", "9%\n"),
            ("\router 0\n\rinner 0\x1b[A\n\rinner 1\x1b[A\router 1\n", "outer 1\ninner 1"),
            ("a 1\nb 1\n\x1b[2Aa 2\nb 2\n\x1b[99Aa 3", "a 3\nb 2\n"),
        ] {
            assert_eq!(last_state(printed).as_deref(), Some(shown), "{printed:?}");
        }
    }

    #[test]
    fn other_text_is_left_alone() {
        for printed in ["a,b\r\n1,2\r\n", "a\r\r\nb", "\x1b[31mred\x1b[0m", "\rone state\n", "\x1b[", "\x08"]
        {
            assert_eq!(last_state(printed), None, "{printed:?}");
        }
    }
}
