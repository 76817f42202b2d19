//! Which call each piece of a stream belongs to. Servers leave out, repeat and make up indices, ids
//! and names, so each is only a clue, and so is whether a call's arguments are whole yet.

use serde::de::IgnoredAny;
use tellin_events::ChunkKind;

use crate::failure::Failure;
use crate::reply::{MOST_CALLS, Reply, too_many_calls};

/// What one event says of a call. Whatever it leaves out is empty.
#[derive(Clone, Copy, Default)]
pub(crate) struct Piece<'a> {
    pub index: &'a str,
    pub id: &'a str,
    /// Responses gives the item that holds a call an id of its own.
    pub item: &'a str,
    pub name: &'a str,
    pub arguments: &'a str,
}

/// A call, under the labels that the server last gave it.
#[derive(Default)]
struct Known {
    block: usize,
    index: String,
    id: String,
    item: String,
    /// The server has said that it is complete.
    is_closed: bool,
}

impl Known {
    fn shared_ids(&self, piece: &Piece) -> usize {
        let is_own = |id: &&str| !id.is_empty() && (*id == self.id || *id == self.item);
        [piece.id, piece.item].into_iter().filter(is_own).count()
    }

    fn shares_index(&self, piece: &Piece) -> bool {
        !piece.index.is_empty() && piece.index == self.index
    }

    fn has_other_index(&self, piece: &Piece) -> bool {
        differ(&self.index, piece.index)
    }

    fn has_other_id(&self, piece: &Piece) -> bool {
        differ(&self.id, piece.id) || differ(&self.item, piece.item) && piece.item != self.id
    }
}

fn differ(known: &str, given: &str) -> bool {
    !known.is_empty() && !given.is_empty() && known != given
}

#[derive(Default)]
pub(crate) struct Calls {
    /// The one that last had a piece comes last.
    known: Vec<Known>,
    /// Blocks that began without a name, each with the call that it may be the rest of.
    nameless: Vec<(usize, usize)>,
    /// Arguments that came whole at a call's start. They count unless others follow.
    announced: Vec<(usize, String)>,
}

impl Calls {
    /// Adds a piece to its call, which it may begin, and gives the call's block.
    pub(crate) fn add(&mut self, piece: Piece, reply: &mut Reply) -> Result<usize, Failure> {
        let block = match self.closest(&piece, reply) {
            Some(position) if belongs(&self.known[position], &piece, reply) => {
                self.relabel(position, &piece)
            }
            closest => {
                let earlier = closest.map(|position| self.known[position].block);
                let block = self.begin(&piece, reply)?;
                if let Some(earlier) = earlier.filter(|_| piece.name.is_empty()) {
                    self.nameless.push((block, earlier));
                }
                block
            }
        };
        let draft = reply.draft(block);
        if draft.id.is_empty() {
            draft.id.push_str(piece.id);
        }
        // A name may come in pieces, again with each piece, or as all of it so far.
        if piece.name.starts_with(&draft.name) {
            piece.name.clone_into(&mut draft.name);
        } else {
            draft.name.push_str(piece.name);
        }
        reply.append(block, piece.arguments);
        Ok(block)
    }

    /// Begins a call as `add` does, with arguments that later pieces replace.
    pub(crate) fn announce(&mut self, piece: Piece, reply: &mut Reply) -> Result<usize, Failure> {
        let block = self.add(Piece { arguments: "", ..piece }, reply)?;
        if !piece.arguments.is_empty() {
            reply.size += piece.arguments.len();
            self.announced.push((block, piece.arguments.to_owned()));
        }
        Ok(block)
    }

    /// Takes a call in its final form, which replaces the pieces that led to it.
    pub(crate) fn close(&mut self, whole: Piece, reply: &mut Reply) -> Result<usize, Failure> {
        let likeness = |known: &Known| (known.shared_ids(&whole), known.shares_index(&whole));
        let is_same = |known: &Known| {
            let draft = reply.written(known.block);
            match known.is_closed {
                true => {
                    !known.has_other_index(&whole)
                        && !known.has_other_id(&whole)
                        && (&*draft.name, &*draft.text) == (whole.name, whole.arguments)
                }
                false => {
                    let is_labelled = known.has_other_index(&whole) || known.has_other_id(&whole);
                    (likeness(known) > (0, false) || !is_labelled)
                        && (whole.name.is_empty() || whole.name.starts_with(&draft.name))
                }
            }
        };
        let same = self.known.iter().enumerate().filter(|(_, known)| is_same(known));
        // Among equals, calls end in the order in which they began.
        let best = same.max_by_key(|(_, known)| {
            (!known.is_closed, likeness(known), std::cmp::Reverse(known.block))
        });
        let block = match best.map(|(position, _)| position) {
            Some(position) => self.relabel(position, &whole),
            None => self.begin(&whole, reply)?,
        };
        if let Some(known) = self.known.last_mut() {
            known.is_closed = true;
        }
        let draft = reply.draft(block);
        relabel(&mut draft.id, whole.id);
        relabel(&mut draft.name, whole.name);
        reply.settle(block, whole.arguments);
        Ok(block)
    }

    /// Settles what only the stream's end can.
    pub(crate) fn flush(&mut self, reply: &mut Reply) {
        let mut moved = std::collections::HashMap::new();
        for (block, earlier) in self.nameless.drain(..) {
            let earlier = moved.get(&earlier).copied().unwrap_or(earlier);
            if reply.written(block).name.is_empty() && !is_whole(&reply.written(earlier).text) {
                reply.join(earlier, block);
                moved.insert(block, earlier);
            }
        }
        self.announced.retain(|(block, _)| reply.written(*block).text.is_empty());
        for (block, arguments) in self.announced.drain(..) {
            reply.append(block, &arguments);
        }
    }

    /// The open call whose labels are most like the piece's, and of several the latest.
    fn closest(&self, piece: &Piece, reply: &Reply) -> Option<usize> {
        let open = self.known.iter().enumerate().filter(|(_, known)| !known.is_closed);
        let closest = open.max_by_key(|(position, known)| {
            let draft = reply.written(known.block);
            let is_latest = position + 1 == self.known.len();
            let shares_name = !piece.name.is_empty()
                && piece.name == draft.name
                && (is_latest || !is_whole(&draft.text));
            (known.shared_ids(piece), known.shares_index(piece), shares_name)
        });
        closest.map(|(position, _)| position)
    }

    fn begin(&mut self, piece: &Piece, reply: &mut Reply) -> Result<usize, Failure> {
        if self.known.len() == MOST_CALLS {
            return Err(too_many_calls());
        }
        self.known.push(Known { block: reply.open(ChunkKind::ToolCall), ..Known::default() });
        Ok(self.relabel(self.known.len() - 1, piece))
    }

    /// Makes a call the latest, under the piece's labels, and gives its block.
    fn relabel(&mut self, position: usize, piece: &Piece) -> usize {
        let known = &mut self.known[position];
        relabel(&mut known.index, piece.index);
        relabel(&mut known.id, piece.id);
        relabel(&mut known.item, piece.item);
        let block = known.block;
        self.known[position..].rotate_left(1);
        block
    }
}

fn relabel(label: &mut String, given: &str) {
    if !given.is_empty() && given != label {
        given.clone_into(label);
    }
}

/// Whether a piece continues the call that it is closest to.
fn belongs(known: &Known, piece: &Piece, reply: &Reply) -> bool {
    let draft = reply.written(known.block);
    let is_same_name = piece.name.is_empty() || draft.name.is_empty() || piece.name == draft.name;
    // Whatever its labels, the middle of some JSON cannot begin a call.
    let is_middle = || {
        let starts_inside = piece.arguments.chars().next().is_some_and(|first| first != '{');
        starts_inside && !draft.text.is_empty() && !is_whole(&draft.text)
    };
    let continues_name = || {
        let joined = format!("{}{}", draft.name, piece.name);
        let mut tools = reply.tools.iter().map(|tool| &tool.name);
        let is_unfinished = draft.text.is_empty() && !tools.clone().any(|tool| *tool == draft.name);
        let is_longer = piece.name.starts_with(&draft.name);
        !is_whole(&draft.text)
            && (is_unfinished || is_longer || tools.any(|tool| tool.starts_with(&joined)))
    };
    if known.has_other_index(piece) {
        is_same_name && is_middle()
    } else if known.has_other_id(piece) {
        // Some servers make up a fresh id for every piece.
        let is_rest = piece.name.is_empty() && known.shares_index(piece);
        is_rest && !is_whole(&draft.text) || is_same_name && is_middle()
    } else if is_same_name {
        let has_only_name = !piece.name.is_empty()
            && [piece.index, piece.id, piece.item].iter().all(|label| label.is_empty());
        !(has_only_name && !draft.name.is_empty() && is_whole(&draft.text))
    } else {
        continues_name()
    }
}

fn is_whole(arguments: &str) -> bool {
    arguments.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(arguments).is_ok()
}
