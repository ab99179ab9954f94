use serde_json::{Value, json};

use super::*;
use evalmill_base::money::Tier;
use evalmill_base::provider::ProviderTable;

fn lookup(list: &PriceList, id: &str) -> Option<Listed> {
    let (provider, model) = id.split_once('/').unwrap();
    let table = ProviderTable { base_url: Some("http://lab.test".into()), ..ProviderTable::default() };
    list.lookup(&Provider::resolve(provider, Some(&table)).unwrap(), model)
}

fn built_in(id: &str) -> Option<Price> {
    lookup(&PriceList::builtin(), id).map(|listed| listed.price)
}

fn rates(input: f64, cached_input: f64, cache_write: f64, output: f64) -> Rates {
    PerMillion { input, cached_input: Some(cached_input), cache_write: Some(cache_write), output }
        .rates()
        .unwrap()
}

fn with_file(file: Value) -> PriceList {
    PriceList::builtin().with_litellm(&file.to_string()).unwrap()
}

#[test]
fn every_built_in_entry_has_a_price_that_makes_sense() {
    let hosts: toml::Table = toml::from_str(include_str!("prices.toml")).unwrap();
    for (host, models) in hosts {
        for model in models.as_table().unwrap().keys() {
            let Price { base, tiers } = built_in(&format!("{host}/{model}")).unwrap();
            assert!(Rate::default() < base.cached_input && base.cached_input <= base.input, "{model}");
            assert!(base.input <= base.cache_write && base.input <= base.output, "{model}");
            assert!(tiers.iter().all(|tier| tier.rates.input > base.input), "{model}");
        }
    }
    assert!(include_str!("prices.toml").contains(PriceList::DATE));
}

#[test]
fn a_listing_has_its_tier_and_its_shutdown_date() {
    let long = Tier { above_tokens: 100_000, rates: rates(0.5, 0.05, 0.625, 2.5) };
    let haiku = Price { base: rates(0.1, 0.01, 0.125, 0.5), tiers: vec![long] };
    assert_eq!(built_in("anthropic/claude-haiku-5-5"), Some(haiku));
    let mini = lookup(&PriceList::builtin(), "openai/gpt-4o-mini").unwrap();
    assert_eq!((mini.price.base, mini.shutdown), (rates(0.15, 0.075, 0.15, 0.6), "2027-01-14".parse().ok()));
}

#[test]
fn a_snapshot_or_another_name_has_its_model_s_price() {
    for (name, model) in [
        ("openai/gpt-4o-mini-2024-07-18", "openai/gpt-4o-mini"),
        ("anthropic/claude-haiku-4-5-20251001", "anthropic/claude-haiku-4-5"),
        ("gemini/models/gemini-4-neon", "gemini/gemini-4-neon"),
        ("deepseek/deepseek-v4-flash", "deepseek/deepseek-flash"),
    ] {
        assert_eq!(built_in(name).unwrap(), built_in(model).unwrap());
    }
}

#[test]
fn a_like_name_or_another_host_is_unknown_and_a_local_server_is_free() {
    for id in [
        "openai/gpt-5.4-pro",
        "openai/gpt-4o-2024-05-13",
        "openai/ft:gpt-4o-mini-2024-07-18:team::a1",
        "openai/é-2024-07-1é",
        "mistral/mistral-large-2411",
        "azure/gpt-4o",
        "openrouter/openai/gpt-oss-120b",
        "lab/gpt-4o",
    ] {
        assert_eq!(built_in(id), None, "{id}");
    }
    assert_eq!(built_in("ollama/anything"), Some(Price::default()));
}

#[test]
fn a_price_file_overrides_and_adds_but_keeps_to_its_hosts() {
    let entry = |host| json!({"litellm_provider": host, "input_cost_per_token": 1.5e-7, "output_cost_per_token": 1e-9});
    let list = with_file(json!({
        "sample_spec": {"input_cost_per_token": "per token", "litellm_provider": "openai"},
        "fallback_generalizations": [1],
        "gpt-4o": entry("openai"),
        "gemini-x": entry("vertex_ai-language-models"),
        "together_ai/a/b": entry("together_ai"),
        "gpt-alias": {"alias_of": "gpt-4o"},
        "gpt-loop": {"alias_of": "gpt-loop"},
        "gpt-zero": {"litellm_provider": "openai", "input_cost_per_token": 0, "output_cost_per_token": 0},
        "gpt-minus": {"litellm_provider": "openai", "input_cost_per_token": -1, "output_cost_per_token": 1e-6},
    }));
    for id in ["openai/gpt-4o", "openai/gpt-4o-2024-08-06", "openai/gpt-alias", "together/a/b"] {
        assert_eq!(lookup(&list, id).unwrap().price.base, rates(0.15, 0.15, 0.15, 0.001), "{id}");
    }
    assert!(lookup(&list, "openai/gpt-4o").unwrap().shutdown.is_some());
    assert_eq!(lookup(&list, "openai/gpt-4.1"), lookup(&PriceList::builtin(), "openai/gpt-4.1"));
    for id in [
        "gemini/gemini-x",
        "azure/gpt-4o",
        "openai/sample_spec",
        "openai/gpt-loop",
        "openai/gpt-zero",
        "openai/gpt-minus",
    ] {
        assert_eq!(lookup(&list, id), None, "{id}");
    }
}

#[test]
fn a_price_file_s_tiers_are_read_in_both_its_layouts() {
    let list = with_file(json!({
        "groq/suffixed": {
            "input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6, "cache_read_input_token_cost": 1e-7,
            "input_cost_per_token_above_200k_tokens": 3e-6, "output_cost_per_token_above_200k_tokens": 4e-6,
            "input_cost_per_token_above_200k_tokens_batches": 9e-9, "deprecation_date": "2027-02-03",
        },
        "dashscope/ranged": {"tiered_pricing": [
            {"range": [32_000.0, 128_000.0], "input_cost_per_token": 3e-6, "output_cost_per_token": 4e-6},
            {"range": [0, 32_000], "input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6, "output_cost_per_reasoning_token": 6e-6},
        ]},
    }));
    let suffixed = lookup(&list, "groq/suffixed").unwrap();
    assert_eq!(suffixed.price.tiers, [Tier { above_tokens: 200_000, rates: rates(3.0, 0.1, 3.0, 4.0) }]);
    assert_eq!(suffixed.shutdown, "2027-02-03".parse().ok());
    let tiers = vec![Tier { above_tokens: 32_000, rates: rates(3.0, 3.0, 3.0, 4.0) }];
    assert_eq!(
        lookup(&list, "dashscope/ranged").unwrap().price,
        Price { base: rates(1.0, 1.0, 1.0, 6.0), tiers }
    );
}

#[test]
fn another_kind_of_file_is_refused_and_a_byte_order_mark_is_not() {
    for file in ["", "<html>", "[]", "{}", r#"{"a": {"input": 2}}"#] {
        assert!(PriceList::builtin().with_litellm(file).unwrap_err().cause.contains("price file"), "{file}");
    }
    assert!(PriceList::builtin().with_litellm("\u{feff}{\"a\": {\"input_cost_per_token\": 1}}").is_ok());
}
