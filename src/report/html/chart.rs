//! Line charts as inline SVG. They hold only numbers: names go in a legend, which the templates escape.

use std::ops::Range;

use anyhow::Result;
use itertools::Itertools;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use serde_json::{Value, json};

/// Colours that show on light and on dark, each with a shape for those who cannot tell them apart.
const SERIES: [(RGBColor, &str); 8] = [
    (RGBColor(0x2f, 0x81, 0xd6), "●"),
    (RGBColor(0xe0, 0x78, 0x1a), "▲"),
    (RGBColor(0x1f, 0xa0, 0x77), "■"),
    (RGBColor(0xc9, 0x5a, 0xa8), "◆"),
    (RGBColor(0x8b, 0x72, 0xe0), "▼"),
    (RGBColor(0xa8, 0x92, 0x1c), "★"),
    (RGBColor(0xdc, 0x4f, 0x4f), "✚"),
    (RGBColor(0x7d, 0x8a, 0x99), "○"),
];

/// Plotters repeats these on every element. The style sheet sets them once, to suit the theme.
const LEFT_TO_CSS: [&str; 8] = [
    r#" xmlns="http://www.w3.org/2000/svg""#,
    r#" font-family="sans-serif""#,
    r#" opacity="1""#,
    r#" stroke-width="1""#,
    r##" fill="#000000""##,
    r##" stroke="#000000""##,
    r#" font-size="10""#,
    "\n",
];

/// A height that is not a number breaks the line.
pub type Line = Vec<(f64, f64)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    Linear,
    Logarithmic,
}

pub struct Chart<'a> {
    pub size: (u32, u32),
    pub x: Range<f64>,
    pub x_ticks: usize,
    pub x_label: &'a dyn Fn(f64) -> String,
    pub scale: Scale,
    pub lines: Vec<Line>,
    pub shaded: &'a [Range<f64>],
    /// Whether each point gets its line's shape.
    pub marked: bool,
}

/// Beyond the eighth line the shapes shift, so that no two lines look the same.
fn series(line: usize) -> (RGBColor, &'static str) {
    (SERIES[line % SERIES.len()].0, SERIES[(line + line / SERIES.len()) % SERIES.len()].1)
}

/// What a legend shows for the line with this index.
pub fn key(line: usize) -> Value {
    let (RGBColor(red, green, blue), shape) = series(line);
    json!({ "colour": format!("#{red:02x}{green:02x}{blue:02x}"), "shape": shape })
}

pub fn tick(value: f64) -> String {
    let rounded = |value: f64| (value * 1e3).round() / 1e3;
    match value {
        1e6.. => format!("{}M", rounded(value / 1e6)),
        1e3.. => format!("{}k", rounded(value / 1e3)),
        _ => rounded(value).to_string(),
    }
}

/// Plotters cannot lay out an axis that is empty, endless or not a number.
fn bounded(value: f64, least: f64) -> f64 {
    if value.is_nan() { least } else { value.clamp(least, 1e12) }
}

/// The axes, and then each line, as pictures of one size to be laid over each other. So a filter can hide a line.
pub fn layers(chart: &Chart) -> Result<Vec<String>> {
    [None].into_iter().chain((0..chart.lines.len()).map(Some)).map(|line| draw(chart, line)).collect()
}

/// The line with this index, or else the axes.
fn draw(chart: &Chart, line: Option<usize>) -> Result<String> {
    let logarithmic = chart.scale == Scale::Logarithmic;
    let height = |y: f64| if logarithmic { bounded(y, 1e-3).log10() } else { bounded(y, 0.0) };
    let heights = chart.lines.iter().flatten().filter(|(_, y)| !y.is_nan()).map(|&(_, y)| height(y));
    let (low, high) = heights.minmax().into_option().unwrap_or_default();
    let y = if logarithmic { low.floor()..high.floor() + 1.0 } else { 0.0..(high * 1.08).max(0.01) };
    let y_ticks = if logarithmic { (y.end - y.start) as usize + 1 } else { 6 };
    let y_label = |&y: &f64| match logarithmic {
        true if (y - y.round()).abs() > 1e-6 => String::new(),
        true => tick(10f64.powf(y)),
        false => tick(y),
    };
    let x = chart.x.start..bounded(chart.x.end, chart.x.start + 0.01);
    let along = |place: f64| bounded(place, x.start).min(x.end);

    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, chart.size).into_drawing_area();
        let mut builder = ChartBuilder::on(&area);
        builder.margin_top(10).margin_right(22).x_label_area_size(22).y_label_area_size(44);
        let mut plot = builder.build_cartesian_2d(x.clone(), y.clone())?;
        // Plotters divides a font's size by 1.24.
        let font = ("sans-serif", 12.4).into_font();
        if let Some(index) = line {
            let (colour, shape) = series(index);
            for piece in chart.lines[index].split(|(_, y)| y.is_nan()) {
                let points = piece.iter().map(|&(x, y)| (along(x), height(y)));
                plot.draw_series(LineSeries::new(points.clone(), colour.stroke_width(2)))?;
                if chart.marked || piece.len() == 1 {
                    let style = font.color(&colour).pos(Pos::new(HPos::Center, VPos::Center));
                    plot.draw_series(points.map(|point| Text::new(shape, point, style.clone())))?;
                }
            }
        } else {
            plot.configure_mesh()
                .disable_x_mesh()
                .max_light_lines(0)
                .bold_line_style(BLACK)
                .axis_style(TRANSPARENT)
                .label_style(font.clone())
                .x_labels(chart.x_ticks)
                .y_labels(y_ticks)
                .x_label_formatter(&|&x| (chart.x_label)(x))
                .y_label_formatter(&y_label)
                .draw()?;
            let shade = RGBColor(0xdc, 0x4f, 0x4f).mix(0.14).filled();
            // An instant fault still gets a band that can be seen.
            let least = (x.end - x.start) / 200.0;
            let band = |span: &Range<f64>| {
                [(along(span.start), y.start), (along(span.end.max(span.start + least)), y.end)]
            };
            plot.draw_series(chart.shaded.iter().map(|span| Rectangle::new(band(span), shade)))?;
        }
        area.present()?;
    }
    Ok(LEFT_TO_CSS.iter().fold(svg, |svg, repeated| svg.replace(repeated, "")))
}
