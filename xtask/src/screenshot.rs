//! Draws the README's picture from the real binary on a PTY. The model is scripted; the tools and
//! the clocks are real.

use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tellin_testkit::{Home, ModelServer, Pty, Reply};
use vt100::{Cell, Color, Screen};

use crate::root;

const CELL: (f32, f32) = (8.4, 19.0);
const MARGIN: f32 = 14.0;
const BACKGROUND: &str = "#1e2127";
const FOREGROUND: &str = "#d4d7dd";
const PALETTE: [&str; 8] =
    ["#5c6370", "#e06c75", "#98c379", "#e5c07b", "#61afef", "#c678dd", "#56b6c2", FOREGROUND];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The tellin to run.
    #[arg(long, default_value = "target/release/tellin")]
    binary: PathBuf,
}

pub(crate) fn draw(args: &Args) -> Result<()> {
    let after = |ms| Reply::new().pause(Duration::from_millis(ms));
    let test = json!({"command": "sh test.sh"});
    let fix = json!({"path": "mean.sh", "old_string": "($# + 1)", "new_string": "$#"});
    let server = ModelServer::start([
        after(600).call("read", json!({"path": "mean.sh"})).usage(1480, 30, 0),
        after(500).call("bash", test.clone()).usage(1570, 40, 1470),
        after(500)
            .reasoning("**Counting the divisor**\n\nThe sum is divided by one more than the count.")
            .pause(Duration::from_millis(3400))
            .text("It divides by one too many.")
            .pause(Duration::from_millis(300))
            .call("edit", fix)
            .usage(1690, 90, 1560),
        after(400).call("bash", test).usage(1820, 30, 1680),
        after(500)
            .text("The test passes: `mean.sh` now divides by the **count** of its arguments.")
            .pause(Duration::from_millis(700))
            .usage(1880, 30, 1810),
        after(1200)
            .reasoning("**The empty case**\n\nWith no arguments it divides by zero, so")
            .hold(),
    ]);
    let home = Home::new();
    let model = "context_window = 200000\nprice = { input = 3, output = 15, cache_read = 0.3 }";
    home.configure(&format!("{}[providers.local.models.mock]\n{model}\n", server.config()));
    let project = home.user().join("app");
    home.write(project.join(".git/HEAD"), "ref: refs/heads/main\n");
    home.write(
        project.join("mean.sh"),
        "for n; do sum=$((sum + n)); done\necho $((sum / ($# + 1)))\n",
    );
    home.write(project.join("test.sh"), "got=$(sh mean.sh 2 4 6)\n[ $got = 4 ] || { echo \"mean of 2 4 6: expected 4, got $got\"; exit 1; }\n");

    let mut command = home.command(root().join(&args.binary));
    let mut shell =
        Pty::spawn(command.current_dir(project).arg("Why does the test fail? Fix it."), 100, 33);
    shell.wait_bytes("\x1b]11;?", 0);
    let [red, green, blue] = [1, 3, 5].map(|at| &BACKGROUND[at..at + 2]);
    shell.send(format!("\x1b]11;rgb:{red}/{green}/{blue}\x07"));
    shell.wait_for("5 steps");
    shell.enter("What if there are no numbers?");
    shell.wait_for("Thinking 2s · total 3s");
    std::fs::write(root().join("docs/screenshot.svg"), svg(shell.terminal())?)?;
    Ok(())
}

fn svg(screen: &Screen) -> Result<String> {
    let (rows, columns) = (screen.size().0.get(), screen.size().1.get());
    let (width, height) =
        (f32::from(columns) * CELL.0 + 2.0 * MARGIN, f32::from(rows) * CELL.1 + 2.0 * MARGIN);
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {width:.0} {height:.0}\" width=\"{width:.0}\" \
         font-family=\"ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace\" font-size=\"14\">\n\
         <rect width=\"100%\" height=\"100%\" rx=\"8\" fill=\"{BACKGROUND}\"/>\n"
    );
    for row in 0..rows {
        let cells = (0..columns).filter_map(|column| Some((column, screen.cell(row, column)?)));
        let cells: Vec<_> = cells.collect();
        for run in cells.chunk_by(|a, b| a.1.bgcolor() == b.1.bgcolor()) {
            let Color::Rgb(red, green, blue) = run[0].1.bgcolor() else { continue };
            let x = MARGIN + f32::from(run[0].0) * CELL.0;
            let y = MARGIN + f32::from(row) * CELL.1;
            let width = run.len() as f32 * CELL.0;
            write!(
                svg,
                "<rect x=\"{x:.1}\" y=\"{y:.0}\" width=\"{width:.1}\" height=\"{}\" \
                 fill=\"#{red:02x}{green:02x}{blue:02x}\" shape-rendering=\"crispEdges\"/>",
                CELL.1
            )?;
        }
        let inked: Vec<_> =
            cells.into_iter().filter(|(_, cell)| !cell.contents().trim().is_empty()).collect();
        for word in inked.chunk_by(|a, b| a.0 + 1 == b.0 && style(a.1) == style(b.1)) {
            let text: String = word.iter().map(|(_, cell)| cell.contents()).collect();
            let text = text.replace('&', "&amp;").replace('<', "&lt;");
            let (x, y) =
                (MARGIN + f32::from(word[0].0) * CELL.0, MARGIN + f32::from(row) * CELL.1 + 14.0);
            write!(svg, "<text x=\"{x:.1}\" y=\"{y:.0}\" {}>{text}</text>", style(word[0].1))?;
        }
        svg.push('\n');
    }
    Ok(svg + "</svg>\n")
}

fn style(cell: &Cell) -> String {
    let fill = match cell.fgcolor() {
        Color::Default => FOREGROUND.to_owned(),
        Color::Idx(index) => PALETTE[usize::from(index) % PALETTE.len()].to_owned(),
        Color::Rgb(red, green, blue) => format!("#{red:02x}{green:02x}{blue:02x}"),
    };
    let traits = [
        (cell.bold(), " font-weight=\"bold\""),
        (cell.dim(), " opacity=\".6\""),
        (cell.italic(), " font-style=\"italic\""),
    ];
    traits
        .iter()
        .filter(|(has, _)| *has)
        .fold(format!("fill=\"{fill}\""), |style, (_, text)| style + text)
}
