//! Chooses which of the source's objects are carried, and puts each after those that it needs. No I/O.

use std::collections::{HashMap, HashSet};

use crate::connector::model::{Design, Finding, Outcome, Phase, SchemaObject};

/// Why a whole class of objects is left out.
pub type Refusal<'a> = &'a dyn Fn(&SchemaObject) -> Option<String>;

/// Returns the objects that the statement chose, with their parts and whatever they need. A table or a view that was
/// not chosen is never added, nor anything that the statement leaves out by name.
pub fn chosen(
    all: Vec<SchemaObject>,
    is_chosen: impl Fn(&SchemaObject) -> bool,
    is_excepted: impl Fn(&str) -> bool,
) -> Vec<SchemaObject> {
    let mut parts = HashMap::<&str, Vec<usize>>::new();
    let mut by_id = HashMap::new();
    for (index, object) in all.iter().enumerate() {
        by_id.entry(object.id.as_str()).or_insert(index);
        if let Some(whole) = &object.part_of {
            parts.entry(whole).or_default().push(index);
        }
    }
    let is_root = |index: &usize| all[*index].part_of.is_none() && !all[*index].is_on_demand && is_chosen(&all[*index]);
    let mut waiting: Vec<usize> = (0..all.len()).filter(is_root).collect();
    let mut taken = vec![false; all.len()];
    while let Some(index) = waiting.pop() {
        if std::mem::replace(&mut taken[index], true) {
            continue;
        }
        waiting.extend(parts.get(all[index].id.as_str()).into_iter().flatten());
        let needed = all[index].needs.iter().filter_map(|id| by_id.get(id.as_str()).copied());
        waiting.extend(needed.filter(|other| {
            all[*other].part_of.is_none() && !all[*other].is_relation() && !is_excepted(&all[*other].name)
        }));
    }
    all.into_iter().zip(taken).filter_map(|(object, is_taken)| is_taken.then_some(object)).collect()
}

/// Reports the objects that cannot be carried, and those that need one of them. `present` has the ids of the tables that
/// the destination gets in some other way. Returns the rest, in an order in which they can be created.
pub fn carried(
    objects: Vec<SchemaObject>,
    present: &HashSet<String>,
    refusal: Refusal<'_>,
    design: &mut Design,
) -> Vec<SchemaObject> {
    let mut phases: HashMap<String, Phase> = present.iter().map(|id| (id.clone(), Phase::Tables)).collect();
    let mut left_out = HashSet::new();
    let mut carried: Vec<SchemaObject> = Vec::new();
    for mut object in in_order(objects) {
        // The report of a whole covers its parts.
        if object.part_of.as_ref().is_some_and(|whole| left_out.contains(whole)) {
            left_out.insert(object.id);
            continue;
        }
        let missing = object.needs.iter().find(|id| **id != object.id && !phases.contains_key(*id));
        let lack = missing.filter(|_| !object.is_required || object.phase > Phase::Tables).map(|id| {
            match id.strip_prefix("relation ") {
                Some(name) => format!("it needs {name}, which is not a part of the copy"),
                None => "it needs another object, which is not a part of the copy".to_owned(),
            }
        });
        if let Some(reason) = refusal(&object).or(object.obstacle.clone()).or(lack) {
            if left_out.insert(object.id.clone()) {
                design.findings.push(Finding::about(&object, Outcome::LeftOut, reason));
            }
            continue;
        }
        if object.kind != "table" {
            let before = object.needs.iter().chain(&object.part_of).filter_map(|id| phases.get(id));
            object.phase = before.copied().fold(object.phase, Phase::max);
        }
        if phases.insert(object.id.clone(), object.phase).is_some()
            && let Some(first) = carried.iter_mut().rev().find(|other| other.id == object.id)
        {
            first.statements.append(&mut object.statements);
        } else {
            carried.push(object);
        }
    }
    carried
}

/// Keeps the order given, but for putting each object after its whole and what it needs. A cycle is cut anywhere.
fn in_order(objects: Vec<SchemaObject>) -> Vec<SchemaObject> {
    let by_id: HashMap<&str, usize> =
        objects.iter().enumerate().rev().map(|(index, object)| (object.id.as_str(), index)).collect();
    let mut is_seen = vec![false; objects.len()];
    let mut order = Vec::new();
    // The flag says that the object's needs have been dealt with.
    let mut stack: Vec<_> = (0..objects.len()).rev().map(|index| (index, false)).collect();
    while let Some((index, is_ready)) = stack.pop() {
        if is_ready {
            order.push(index);
        } else if !std::mem::replace(&mut is_seen[index], true) {
            stack.push((index, true));
            let before = objects[index].needs.iter().chain(&objects[index].part_of);
            stack.extend(before.filter_map(|id| Some((*by_id.get(id.as_str())?, false))));
        }
    }
    let mut objects: Vec<_> = objects.into_iter().map(Some).collect();
    order.into_iter().filter_map(|index| objects[index].take()).collect()
}

/// Returns, by the id of each object that is a part of another, the id of the outermost whole.
pub fn outermost(objects: &[SchemaObject]) -> HashMap<String, String> {
    let wholes: HashMap<_, _> =
        objects.iter().filter_map(|object| Some((&object.id, object.part_of.as_ref()?))).collect();
    let top = |id| std::iter::successors(Some(id), |id| wholes.get(id).copied()).take(objects.len() + 1).last();
    wholes.keys().filter_map(|id| Some(((*id).clone(), top(*id)?.clone()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::connector::model::relation_id;

    fn object(phase: Phase, kind: &str, name: &str, needs: &[&str]) -> SchemaObject {
        SchemaObject {
            needs: needs.iter().map(|id| (*id).to_owned()).collect(),
            ..SchemaObject::new(phase, kind, name, name)
        }
    }

    #[test]
    fn what_needs_a_table_that_was_not_chosen_is_reported_and_a_needed_type_comes_along() {
        let all = vec![
            object(Phase::Tables, "function", "on_view", &["relation good"]),
            object(Phase::Programs, "view", "good", &["relation a"]),
            object(Phase::Programs, "view", "bad", &["relation b"]),
            object(Phase::Programs, "view", "worse", &["relation bad"]),
            SchemaObject { needs: vec!["type mood".to_owned()], ..SchemaObject::table("a", "a") },
            SchemaObject::table("b", "b"),
            object(Phase::Indexes, "index", "of_b", &[]).on("b"),
            object(Phase::Tables, "type", "mood", &[]),
        ];
        let mut design = Design::default();
        let objects = chosen(all, |object| !["b", "mood"].contains(&object.name.as_str()), |_| false);
        let objects = carried(objects, &HashSet::from([relation_id("other")]), &|_| None, &mut design);
        let order: Vec<_> = objects.iter().map(|object| (object.name.as_str(), object.phase)).collect();
        assert_eq!(
            order,
            [("mood", Phase::Tables), ("a", Phase::Tables), ("good", Phase::Programs), ("on_view", Phase::Programs)]
        );
        let reported: Vec<_> = design.findings.iter().map(|finding| finding.object.as_str()).collect();
        assert_eq!(reported, ["bad", "worse"]);
    }
}
