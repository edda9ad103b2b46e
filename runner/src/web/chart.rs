//! Charts as inline SVG. The labels are HTML, so they stay readable at any width.

use maud::{Markup, html};

const HEIGHT: f64 = 100.0;

pub(super) struct Series {
    pub name: &'static str,
    /// A class in the style sheet.
    pub colour: &'static str,
    pub values: Vec<Option<f64>>,
}

pub(super) struct Chart<'a> {
    pub title: &'a str,
    pub headline: String,
    pub start: &'a str,
    /// The time that one bar covers.
    pub step: std::time::Duration,
    pub format: fn(f64) -> String,
    /// Drawn in order, so the larger comes first.
    pub series: Vec<Series>,
}

impl Chart<'_> {
    pub fn render(&self) -> Markup {
        let top = self
            .series
            .iter()
            .flat_map(|series| series.values.iter().flatten())
            .copied()
            .fold(0.0, f64::max);
        let width = self.series[0].values.len();
        html! {
            figure.card {
                figcaption { span { (self.title) } strong { (self.headline) } }
                p.axis { span { @if top > 0.0 { (((self.format)(top))) } @else { "Nothing in this period" } } }
                svg role="img" aria-label={ (self.title) ": " (self.headline) } viewBox={ "0 0 " (width) " " (HEIGHT) } preserveAspectRatio="none" {
                    @for series in &self.series {
                        @for (x, value) in series.values.iter().enumerate().filter_map(|(x, value)| Some((x, value.filter(|value| *value > 0.0)?))) {
                            @let height = (value / top * HEIGHT).max(1.5);
                            rect class=(series.colour) x={ (x) ".1" } width="0.8" y=(format!("{:.1}", HEIGHT - height)) height=(format!("{height:.1}")) {
                                title { (series.name) ": " ((self.format)(value)) ", " @match width - 1 - x { 0 => "now", back => { (super::layout::span(self.step * back as u32)) " ago" } } }
                            }
                        }
                    }
                }
                p.axis { span { (self.start) } span { "now" } }
                p.legend { @for series in &self.series { span { i class=(series.colour) {} (series.name) } } }
            }
        }
    }
}
