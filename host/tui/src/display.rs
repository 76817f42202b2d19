//! Turns the app's frames into output for one of the two screens, with the title and progress bit.

use crate::app::{App, Surroundings};
use crate::editor::Block;
use crate::settings::Settings;
use crate::terminal::modes::{PROGRESS_OFF, PROGRESS_ON};
use crate::terminal::{FullScreen, InlineScreen, Input, Links, Painter, Size};
use crate::text::Row;
use crate::theme::Palette;

const BEGIN_FRAME: &str = "\x1b[?2026h";
const END_FRAME: &str = "\x1b[?2026l";

enum Screen {
    Full(FullScreen),
    Inline(InlineScreen),
}

pub(crate) struct Display {
    pub painter: Painter,
    /// Whether the terminal rewraps its lines when it is resized.
    pub reflows: bool,
    pub size: Size,
    screen: Screen,
    sets_title: bool,
    title: Row,
    progress: bool,
}

impl Display {
    pub(crate) fn new(settings: &Settings, around: &Surroundings, size: Size) -> Self {
        let screen = match settings.inline {
            true => Screen::Inline(InlineScreen::default()),
            false => Screen::Full(FullScreen::default()),
        };
        let links = Links { cwd: around.cwd.clone(), home: around.home.clone() };
        let mut painter = Painter::new(Palette::new(around.colours, settings), links);
        painter.pads_tints = !settings.inline;
        Self {
            painter,
            reflows: false,
            size,
            screen,
            sets_title: settings.title,
            title: Row::default(),
            progress: false,
        }
    }

    /// Asks for the terminal's background, if that matters. Nothing waits for the answer.
    pub(crate) fn ask_background(&mut self) {
        if self.painter.palette.follows_terminal() {
            self.painter.output.push_str("\x1b]11;?\x1b\\");
        }
    }

    /// Follows what the terminal says of its colours.
    pub(crate) fn hear(&mut self, input: &Input, app: &mut App) {
        let background = match input {
            Input::NewScheme => return self.ask_background(),
            Input::Background(colour) => Some(*colour),
            // Answers come in order, and this was asked for last.
            Input::Identified => None,
            _ => return,
        };
        if self.painter.palette.learn(background) {
            self.reset(app, self.size);
        }
    }

    /// Paints what changed since the last frame, and tells whether another must follow at once.
    pub(crate) fn draw(&mut self, app: &mut App, now: i64) -> bool {
        let backlog = match &mut self.screen {
            Screen::Full(screen) => {
                screen.draw(app.full_frame(self.size, now), self.size, &mut self.painter);
                app.is_reading_log()
            }
            Screen::Inline(screen) => {
                let (frame, page) = app.inline_frame(self.size, now);
                screen.draw(frame, page.written, self.size, &mut self.painter);
                page.backlog
            }
        };
        let progress = app.progress(now);
        if std::mem::replace(&mut self.progress, progress) != progress {
            self.painter.output.push_str(if progress { PROGRESS_ON } else { PROGRESS_OFF });
        }
        if let Some(title) = self.sets_title.then(|| app.title()).filter(|new| *new != self.title) {
            self.painter.control(format_args!("\x1b]2;{}\x1b\\", title.text()));
            self.title = title;
        }
        backlog
    }

    /// Everything painted so far, as one synchronised update.
    pub(crate) fn take_output(&mut self) -> String {
        let output = &mut self.painter.output;
        let frame = (!output.is_empty()).then(|| [BEGIN_FRAME, output, END_FRAME].concat());
        output.clear();
        frame.unwrap_or_default()
    }

    /// Makes the next frame start from nothing, on a terminal that now has this size.
    pub(crate) fn reset(&mut self, app: &mut App, size: Size) {
        match &mut self.screen {
            Screen::Full(screen) => *screen = FullScreen::default(),
            Screen::Inline(screen) => {
                let disturbed = size != self.size && screen.is_disturbed_by(size);
                let kept = if disturbed { app.release_live_rows() } else { 0 };
                let reflowed_to = (disturbed && self.reflows).then_some(size.columns);
                screen.clear(kept, reflowed_to, &mut self.painter);
            }
        }
        self.size = size;
    }

    /// Scrolls what an inline screen shows into the history, and starts again at the top.
    pub(crate) fn clear(&mut self) {
        if let Screen::Inline(screen) = &mut self.screen {
            screen.clear(0, None, &mut self.painter);
            let blank_screen = "\n".repeat(self.size.rows - 1);
            self.painter.control(format_args!("{blank_screen}\x1b[H"));
        }
    }

    /// Notes that the terminal's modes were restored, which cleared these.
    pub(crate) fn forget_modes(&mut self) {
        (self.progress, self.title) = (false, Row::default());
    }

    /// Leaves an inline screen with the whole transcript and nothing else.
    pub(crate) fn close(&mut self, app: &mut App) {
        // What is printed from here on stays in the terminal's history.
        self.painter.pads_tints = false;
        let Screen::Inline(screen) = &mut self.screen else { return };
        loop {
            let page = app.closing_page();
            let frame = Block { rows: page.rows, caret: None };
            screen.draw(frame, page.written, self.size, &mut self.painter);
            if !page.backlog {
                return;
            }
        }
    }
}
