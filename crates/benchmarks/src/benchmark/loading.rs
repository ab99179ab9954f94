//! Loads a benchmark from its entry, and puts its items in their order.

use std::path::Path;
use std::sync::Arc;

use evalmill_answers::FORMAT_NOTES;
use evalmill_core::defaults::Defaults;
use evalmill_core::problem::Problem;
use evalmill_strategies::Needs;

use super::{Benchmark, language};
use crate::contents::Contents;
use crate::data::DataSource;
use crate::draw::{self, Draws};
use crate::entry::BenchmarkEntry;
use crate::further_golds::FurtherGolds;
use crate::items::Row;
use crate::schema::AnswerSchema;
use crate::shuffle::{self, Shuffling};
use crate::{builtin, ids_file, own};

/// Reads, downloads or generates a benchmark, and checks every item of it.
///
/// Paths in `entry` are relative to `sweep_dir`. Training files are touched only where `needs` asks for worked
/// examples.
pub async fn load(
    entry: &BenchmarkEntry,
    sweep_dir: &Path,
    source: &DataSource,
    seed: u64,
    needs: Needs,
    recorded: &Defaults,
) -> Result<Benchmark, Problem> {
    let loaded = async {
        let built_in = if entry.path.is_none() { Some(builtin::find(&entry.name)?) } else { None };
        let (has_own_template, own_stratify) = (entry.template.is_some(), entry.stratify);
        let mut entry = built_in.map_or_else(|| entry.clone(), |built_in| built_in.declare(entry));
        if let Some(template) = entry.template.as_mut().filter(|_| !has_own_template) {
            *template = recorded.template((&template_name(&entry.name), template)).into();
        }
        own::name_log_columns(&mut entry, sweep_dir);
        entry.check_keys()?;
        let known = recorded.benchmarks.get(entry.label()).copied();
        let mut defaults = known.unwrap_or_default();
        let mut schema_file = Vec::new();
        let schema = entry
            .schema
            .as_ref()
            .map(|name| AnswerSchema::read(sweep_dir, name, &mut schema_file))
            .transpose()?;
        let mut contents = match built_in.filter(|_| entry.path.is_none()) {
            Some(built_in) => {
                built_in.load(&entry, sweep_dir, recorded, source, seed, needs.worked > 0).await?
            }
            None => own::load(&entry, defaults, schema.as_ref(), sweep_dir, source, needs.worked > 0).await?,
        };
        contents.schema = schema;
        contents.files.extend(schema_file);
        for task in contents.items.tasks().map(Some).chain([contents.items.task(0)]) {
            language(&entry, task)?;
        }
        let kind = built_in.map(|built_in| built_in.name);
        let usual =
            built_in.and_then(|built_in| built_in.declare(&BenchmarkEntry::named(built_in.name)).stratify);
        let stratify = *defaults.stratify.get_or_insert(usual.unwrap_or(kind == Some("math")));
        if known.is_none() || defaults.skew_judged_on.is_some_and(|count| count != contents.items.len()) {
            // Once shuffled they stay so, since going back would ask every item again.
            defaults.skewed_options |= kind.is_none() && shuffle::are_skewed(&contents.items);
            defaults.skew_judged_on = Some(contents.items.len());
        }
        let shuffling = Shuffling::of(&entry, defaults.skewed_options);
        contents.warnings.extend(shuffling.warning(&contents.items, kind.is_none()));
        if shuffling != Shuffling::Off {
            entry.shuffle_options = Some(true);
        }
        let draws =
            Draws { seed, ignores_task: kind.is_none() && entry.task.is_some() && !defaults.draws_by_task };
        let order = arrange(&entry, sweep_dir, draws, own_stratify.unwrap_or(stratify), &mut contents)?;
        let mut further_golds = Vec::new();
        for scorer in &entry.further_scorers {
            let ids: Vec<_> = order.iter().map(|&row| contents.items.id(row)).collect();
            let golds = FurtherGolds::load(
                &entry,
                scorer,
                &ids,
                contents.schema.as_ref(),
                (defaults, sweep_dir, source),
            )
            .await;
            further_golds
                .push(Arc::new(golds.map_err(|it| it.at(format_args!("scorer `{}`", scorer.metric())))?));
        }
        contents.rows = std::mem::take(&mut contents.rows).of_items(&contents.items, &order);
        let mut format_notes = recorded.format_notes.clone();
        if format_notes == *FORMAT_NOTES {
            format_notes.clear();
        }
        let (pools, pool_hash, examples_hash) = Default::default();
        Ok(Benchmark {
            entry,
            kind,
            defaults,
            format_notes,
            shuffling,
            draws,
            contents,
            order,
            further_golds,
            pools,
            pool_hash,
            examples_hash,
        })
    };
    loaded.await.map_err(|problem: Problem| problem.at(format_args!("benchmark `{}`", entry.label())))
}

/// Lists the templates that a sweep records: the judges' prompts, and those that build a built-in benchmark's questions.
pub fn built_in_templates() -> impl Iterator<Item = (String, String)> {
    let declared = builtin::BUILT_IN.iter().filter_map(|built_in| {
        Some((
            template_name(built_in.name),
            built_in.declare(&BenchmarkEntry::named(built_in.name)).template?,
        ))
    });
    crate::judging::TEMPLATES
        .into_iter()
        .chain(builtin::TAU2_TEMPLATES)
        .map(|(name, text)| (name.into(), text.into()))
        .chain(declared)
}

fn template_name(benchmark: &str) -> String {
    format!("benchmarks/{benchmark}")
}

fn arrange(
    entry: &BenchmarkEntry,
    sweep_dir: &Path,
    draws: Draws,
    stratify: bool,
    contents: &mut Contents,
) -> Result<Vec<Row>, Problem> {
    let mut order = match &entry.ids_file {
        Some(name) => ids_file::pick(sweep_dir, name, contents)?,
        None => contents.items.rows().collect(),
    };
    let items = &contents.items;
    order.sort_by_cached_key(|&row| draws.dice("order", items.id(row), items.task(row)).roll());
    if entry.stratify.is_some() && items.rows().all(|row| items.group(row).is_empty()) {
        return Err(Problem::new("`stratify` does not apply here", "remove it: this benchmark has no tasks"));
    }
    if stratify {
        draw::stratify(items, &mut order);
    }
    order.truncate(entry.limit.unwrap_or(usize::MAX));
    order.shrink_to_fit();
    Ok(order)
}
