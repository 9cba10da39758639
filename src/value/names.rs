//! Finds a column by its name. The exact name wins over names that differ from it in letter case.

/// If several names differ from `wanted` only in letter case, the first of them is taken.
pub fn find_name<'a>(names: impl IntoIterator<Item = &'a str>, wanted: &str) -> Option<usize> {
    best_matches(names, wanted).first().copied()
}

/// If several names differ from `wanted` only in letter case, none is taken.
pub fn find_unique_name<'a>(names: impl IntoIterator<Item = &'a str>, wanted: &str) -> Option<usize> {
    match best_matches(names, wanted)[..] {
        [only] => Some(only),
        _ => None,
    }
}

fn best_matches<'a>(names: impl IntoIterator<Item = &'a str>, wanted: &str) -> Vec<usize> {
    let names: Vec<&str> = names.into_iter().collect();
    if let Some(exact) = names.iter().position(|name| *name == wanted) {
        return vec![exact];
    }
    let wanted = wanted.to_lowercase();
    (0..names.len()).filter(|at| names[*at].to_lowercase() == wanted).collect()
}
