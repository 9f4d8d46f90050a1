//! Measures a URDF before it is parsed. The parser recurses into elements, and copies namespaces into each.

/// This rig's, with every visual and transmission, is under 100 kB.
pub const MAX_URDF_MIB: u64 = 4;
/// A link with its inertia, visual, collision shape and joint has about twenty elements, five deep.
const MAX_ELEMENTS: usize = 20_000;
const MAX_DEPTH: usize = 32;
const MAX_NAMESPACES: usize = 256;

/// How each thing that may hold a `<` starts after its own, and how it ends.
const VERBATIM: [(&str, &str); 3] = [("!--", "-->"), ("![CDATA[", "]]>"), ("?", "?>")];

/// Leaves bad syntax for the parser to name.
pub fn check_size(text: &str) -> Result<(), String> {
    if text.len() as u64 > MAX_URDF_MIB << 20 {
        return Err(format!("it has {} bytes, expected at most {MAX_URDF_MIB} MiB", text.len()));
    }
    let (mut rest, mut depth, mut elements, mut namespaces) = (text, 0_usize, 0, 0);
    while let Some((_, after)) = rest.split_once('<') {
        if let Some((_, end)) = VERBATIM.iter().find(|(start, _)| after.starts_with(start)) {
            rest = after.split_once(end).unwrap_or_default().1;
            continue;
        }
        let tag;
        (tag, rest) = after.split_at(tag_length(after));
        if tag.starts_with('/') {
            depth = depth.saturating_sub(1);
        } else if !tag.starts_with('!') {
            depth += usize::from(!tag.ends_with('/'));
            elements += 1;
            namespaces += tag.matches("xmlns").count();
        }
        for (count, most, what) in [
            (depth, MAX_DEPTH, "levels of nesting"),
            (elements, MAX_ELEMENTS, "elements"),
            (namespaces, MAX_NAMESPACES, "namespaces"),
        ] {
            if count > most {
                return Err(format!("it has over {most} {what}, which is the limit; keep only the arm and the hand"));
            }
        }
    }
    Ok(())
}

/// Up to the first `>` that is not in quotes.
fn tag_length(text: &str) -> usize {
    let mut quote = None;
    let ends = |c: char| {
        match quote {
            None if c == '"' || c == '\'' => quote = Some(c),
            Some(open) if open == c => quote = None,
            _ => {}
        }
        quote.is_none() && c == '>'
    };
    text.find(ends).unwrap_or(text.len())
}
