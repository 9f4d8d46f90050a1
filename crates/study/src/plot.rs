//! Each cell's rate and interval, one to a row.

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::{Report, StudyError, printable};

const ROW_PX: u32 = 26;
const CHARACTER_PX: u32 = 9;
/// Okabe and Ito's, which readers with any colour vision can tell apart.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];

impl Report {
    /// As SVG.
    pub(crate) fn plot(&self) -> Result<String, StudyError> {
        let mut svg = String::new();
        self.draw(&mut svg).map_err(|error| StudyError::Plot(error.to_string()))?;
        Ok(svg)
    }

    fn draw(&self, svg: &mut String) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
        let label = |cell: &crate::Cell| {
            printable(&format!("{}, {}: {} of {}", cell.policy, cell.condition, cell.successes, cell.trials))
        };
        let margin = CHARACTER_PX * self.cells.iter().map(|cell| label(cell).chars().count() as u32).max().unwrap_or(0);
        let rows = self.cells.len() as u32;
        let page = SVGBackend::with_string(svg, (margin + 520, ROW_PX * rows + 120)).into_drawing_area();
        page.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&page)
            .caption(printable(&self.task), ("sans-serif", 22))
            .margin(16)
            .x_label_area_size(44)
            .y_label_area_size(margin)
            .build_cartesian_2d(0.0..100.0, 0.0..f64::from(rows))?;
        chart
            .configure_mesh()
            .disable_y_mesh()
            .disable_y_axis()
            .max_light_lines(0)
            .x_label_formatter(&|percent| format!("{percent:.0}"))
            .x_desc("Success in %, with Wilson's 95% interval")
            .label_style(("sans-serif", 16))
            .draw()?;

        let beside = TextStyle::from(("sans-serif", 16)).pos(Pos::new(HPos::Right, VPos::Center));
        for (row, cell) in (0..rows).rev().zip(&self.cells) {
            let y = f64::from(row) + 0.5;
            let (left, level) = chart.backend_coord(&(0.0, y));
            page.draw_text(&label(cell), &beside, (left - 10, level))?;
            let first = self.cells.iter().position(|other| other.policy == cell.policy).unwrap_or_default();
            let style = COLOURS[first % COLOURS.len()].filled().stroke_width(2);
            let bar =
                |rate: f64| ErrorBar::new_horizontal(y, 100.0 * cell.low, 100.0 * rate, 100.0 * cell.high, style, 9);
            chart.draw_series(cell.rate.map(bar))?;
        }
        page.present()
    }
}
