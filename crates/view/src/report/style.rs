//! The value of `report -g`.

use corescope_profile::{GraphOptions, GraphOrder, Weight};

use crate::text::percent;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Graph,
    /// A graph whose percentages are of the parent.
    Fractal,
    Flat,
    Folded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unit {
    Percent,
    Period,
    Count,
}

#[derive(Clone, Copy, Debug)]
pub struct GraphStyle {
    pub(super) shape: Shape,
    pub(super) unit: Unit,
    pub options: GraphOptions,
}

impl GraphStyle {
    /// Whether it shows branches, instead of each whole chain.
    pub fn is_tree(&self) -> bool {
        matches!(self.shape, Shape::Graph | Shape::Fractal)
    }

    /// What stands beside a branch.
    pub fn amount(&self, weight: Weight, whole: u64) -> String {
        match self.unit {
            Unit::Percent => format!("{:.2}%", percent(weight.period, whole)),
            Unit::Period => weight.period.to_string(),
            Unit::Count => weight.samples.to_string(),
        }
    }

    /// Takes perf's words in any order, and gives `None` for `none`.
    pub fn parse(text: &str, order: GraphOrder, threshold: f64) -> Result<Option<Self>, String> {
        let mut style = Self {
            shape: Shape::Graph,
            unit: Unit::Percent,
            options: GraphOptions {
                order,
                threshold,
                relative: false,
            },
        };
        for word in text.to_ascii_lowercase().split(',').map(str::trim) {
            match word {
                "none" => return Ok(None),
                "" | "function" => {}
                "graph" => style.shape = Shape::Graph,
                "fractal" => style.shape = Shape::Fractal,
                "flat" => style.shape = Shape::Flat,
                "folded" => style.shape = Shape::Folded,
                "caller" => style.options.order = GraphOrder::Caller,
                "callee" => style.options.order = GraphOrder::Callee,
                "percent" => style.unit = Unit::Percent,
                "period" => style.unit = Unit::Period,
                "count" => style.unit = Unit::Count,
                _ => {
                    let share = word
                        .trim_end_matches('%')
                        .parse()
                        .ok()
                        .filter(|share| (0.0..=100.0).contains(share));
                    style.options.threshold = share.ok_or_else(|| {
                        format!(
                            "-g does not take {word:?}; use graph, fractal, flat, folded or none; a least percentage; \
                             caller or callee; and percent, period or count"
                        )
                    })?;
                }
            }
        }
        style.options.relative = style.shape == Shape::Fractal;
        Ok(Some(style))
    }
}
