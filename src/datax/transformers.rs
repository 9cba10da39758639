//! A job's transformers, as steps of the `transform` option.

use serde_json::Value;

use super::json::Node;
use super::sql::step;
use crate::error::Result;
use crate::value::Recipe;

pub fn steps(transformers: &Node) -> Result<Vec<String>> {
    transformers.items().iter().map(transformer).collect()
}

fn transformer(node: &Node) -> Result<String> {
    let name = node.get("name").required_text()?;
    // Each letter of the shape describes one of `paras`: n is a number, w a word, and t exact text.
    let (own_name, shape) = match name.as_str() {
        "dx_substr" => ("substr", "nn"),
        "dx_replace" => ("replace", "nnt"),
        "dx_pad" => ("pad", "wnt"),
        "dx_digest" => ("digest", "ww"),
        "dx_filter" => ("drop_if", "wt"),
        _ => {
            let error = node.get("name").error(format_args!("the transformer {name} is not supported"));
            return Err(error.with_hint("the transformers are dx_substr, dx_replace, dx_pad, dx_digest and dx_filter"));
        }
    };
    let parameter = node.get("parameter").required()?;
    let column = parameter.get("columnIndex").required()?;
    let paras = parameter.get("paras");
    if paras.items().len() != shape.len() {
        return Err(paras.error(format_args!("{name} needs exactly {} values", shape.len())));
    }
    let mut arguments = vec![Value::from(u64::from(column.number::<u32>()?.unwrap_or_default()) + 1)];
    for (kind, para) in shape.chars().zip(paras.items()) {
        arguments.push(match kind {
            'n' => para.required()?.number::<u32>()?.into(),
            'w' => match para.required_text()?.trim().to_ascii_lowercase().as_str() {
                "touppercase" => "upper".into(),
                "tolowercase" => "lower".into(),
                word => word.into(),
            },
            _ => para.exact_text()?.into(),
        });
    }
    let step = step(own_name, arguments);
    Recipe::parse(&step).map_err(|why| paras.error(why))?;
    Ok(step)
}
