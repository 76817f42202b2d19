//! The ways in which a model's indentation can stand for a file's.

use super::respell::Line;

#[derive(Clone, Copy)]
enum Unit {
    Same,
    /// The model wrote this many spaces for each of the file's tabs.
    SpacesForTab(usize),
    TabForSpaces(usize),
}

enum Shift<'a> {
    /// The model left this off the front of every line.
    Add(&'a str),
    /// The model put this in front of every line.
    Remove(&'a str),
    /// The model began inside the first line, whose whole indentation is this.
    FirstLine(&'a str),
}

pub(super) struct Reading<'a> {
    unit: Unit,
    shift: Shift<'a>,
}

impl Unit {
    fn convert(self, indent: &str) -> String {
        match self {
            Self::Same => indent.into(),
            Self::SpacesForTab(width) => indent.replace(&" ".repeat(width), "\t"),
            Self::TabForSpaces(width) => indent.replace('\t', &" ".repeat(width)),
        }
    }
}

impl<'a> Reading<'a> {
    /// Each reading under which every line of `old` has the indentation that it has in the file.
    pub(super) fn all_that_fit(found: &[Line<'a>], old: &[Line<'a>]) -> Vec<Self> {
        let pairs = || found.iter().zip(old).filter(|(_, old)| !old.body.is_empty());
        let Some((real, given)) = pairs().next().map(|(real, given)| (real.indent, given.indent))
        else {
            return Vec::new();
        };
        let swaps = |own: char, other: char| {
            pairs().any(|(real, given)| {
                given.indent.starts_with(own) && real.indent.starts_with(other)
            })
        };
        let units = match (swaps(' ', '\t'), swaps('\t', ' ')) {
            (true, _) => [2, 3, 4, 8].map(Unit::SpacesForTab).to_vec(),
            (_, true) => [2, 3, 4, 8].map(Unit::TabForSpaces).to_vec(),
            _ => vec![Unit::Same],
        };
        let mut readings = Vec::new();
        for unit in units {
            let usual =
                matches!(unit, Unit::Same | Unit::SpacesForTab(2 | 4) | Unit::TabForSpaces(2 | 4));
            match real.strip_suffix(&unit.convert(given)) {
                Some("") => readings.push(Self { unit, shift: Shift::Add("") }),
                Some(missing) if usual => readings.push(Self { unit, shift: Shift::Add(missing) }),
                _ => {}
            }
            if let (Unit::Same, Some(extra)) = (unit, given.strip_suffix(real)) {
                readings.push(Self { unit, shift: Shift::Remove(extra) });
            }
            let may_begin_inside = match unit {
                Unit::Same => real.ends_with(given),
                _ => given.is_empty(),
            };
            if may_begin_inside && real != given && !old[0].body.is_empty() {
                readings.push(Self { unit, shift: Shift::FirstLine(real) });
            }
        }
        readings.retain(|reading| {
            let mut lines = reading.indents(old, old).into_iter().zip(found);
            lines.all(|(indent, real)| {
                real.body.is_empty() || indent.as_deref() == Some(real.indent)
            })
        });
        readings
    }

    /// The file's indentation for each line of `new`, where this reading gives one.
    pub(super) fn indents(&self, old: &[Line], new: &[Line]) -> Vec<Option<String>> {
        let indent = |(index, line): (usize, &Line)| {
            let own = self.unit.convert(line.indent);
            match self.shift {
                _ if line.body.is_empty() => Some(String::new()),
                Shift::Add(missing) => {
                    let mixes = missing.ends_with('\t') && own.starts_with("  ")
                        || missing.ends_with(' ') && own.starts_with('\t');
                    let is_attested = old.iter().any(|old| old.indent == line.indent);
                    (!mixes || is_attested).then(|| format!("{missing}{own}"))
                }
                Shift::Remove(extra) => own.strip_prefix(extra).map(String::from),
                Shift::FirstLine(real) if index == 0 => {
                    (line.indent == old[0].indent).then(|| real.into())
                }
                Shift::FirstLine(_) => Some(own),
            }
        };
        new.iter().enumerate().map(indent).collect()
    }
}
