//! HTTP/1.1 on one connection of the scripted server.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Instant;

use serde_json::json;

use super::render::Renderer;
use super::script::{Ending, Reply, Step};
use super::{Protocol, Recorded, Shared, habits, strict};

/// A long reply starts to flow once this much of it is ready.
const BATCH: usize = 32 << 10;

pub(super) fn serve(shared: &Shared, socket: TcpStream, number: usize) {
    let _ = socket.set_nodelay(true);
    let random = fastrand::Rng::with_seed(shared.options.seed.wrapping_add(number as u64));
    let mut connection = Connection { shared, socket: &socket, random };
    let mut reader = BufReader::new(&socket);
    while let Some(request) = read_request(&mut reader, number) {
        if connection.answer(request).is_err() {
            break;
        }
    }
    let _ = socket.shutdown(Shutdown::Both);
}

pub(super) fn read_request(reader: &mut impl BufRead, connection: usize) -> Option<Recorded> {
    let mut lines =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let path = lines.next()?.split(' ').nth(1)?.to_owned();
    let header =
        |line: String| line.split_once(':').map(|(k, v)| (k.to_lowercase(), v.trim().into()));
    let headers: HashMap<String, String> = lines.filter_map(header).collect();
    let mut body = vec![0; headers.get("content-length").map_or(Some(0), |n| n.parse().ok())?];
    Read::read_exact(reader, &mut body).ok()?;
    Some(Recorded { at: Instant::now(), path, headers, body: body.into(), connection })
}

struct Connection<'a> {
    shared: &'a Shared,
    socket: &'a TcpStream,
    random: fastrand::Rng,
}

impl Connection<'_> {
    fn answer(&mut self, request: Recorded) -> io::Result<()> {
        let Some(protocol) = request.protocol() else {
            let reply = self.look_up(request);
            return self.send_fixed(&reply);
        };
        let refusal = self.refusal(protocol, &request);
        let (number, reply, responder) = {
            let mut state = self.shared.state.lock();
            if let Some(last) = state.requests.last_mut().filter(|_| self.shared.options.forgetful)
            {
                last.body = Default::default();
            }
            state.requests.push(request.clone());
            self.shared.changed.notify_all();
            let reply = refusal.or_else(|| state.script.pop_front());
            (state.requests.len(), reply, state.responder.clone())
        };
        let reply = reply.or_else(|| responder.map(|responder| responder(&request)));
        let reply = reply.unwrap_or_else(|| Reply::error(400, "the script has no reply left"));
        let options = &self.shared.options;
        let reply = if options.strict { habits::shape(reply, options, &request) } else { reply };
        self.play(&reply, Renderer::new(protocol, options, &request, number), number)
    }

    fn look_up(&self, request: Recorded) -> Reply {
        let mut state = self.shared.state.lock();
        let model = habits::listed_model(&self.shared.options);
        let reply = match state.routes.get(&request.path) {
            _ if !self.has_key(&request) => Reply::error(401, "Invalid key"),
            Some(document) if document.is_null() => Reply::error(404, "no such path"),
            Some(document) => Reply::status(200, &document.to_string()),
            None if request.path.ends_with("/models") => {
                Reply::status(200, &json!({ "data": [model] }).to_string())
            }
            None => Reply::error(404, "no such path"),
        };
        state.lookups.push(request);
        reply
    }

    fn has_key(&self, request: &Recorded) -> bool {
        let wanted = self.shared.options.key.as_deref();
        wanted.is_none() || wanted == given_key(request)
    }

    fn refusal(&self, protocol: Protocol, request: &Recorded) -> Option<Reply> {
        let (options, tokens) = (&self.shared.options, request.body.len() / 4);
        if !self.has_key(request) {
            let given = given_key(request).unwrap_or_default();
            return Some(Reply::error(401, &format!("Incorrect API key provided: {given}")));
        }
        if let Some(most) = options.overflow_above.filter(|&most| tokens > most) {
            return Some(habits::overflow(options, most, tokens));
        }
        if let Err(problem) = options.strict.then(|| strict::check(protocol, options, request))? {
            self.shared.state.lock().rejections.push(problem.clone());
            return Some(Reply::error(400, &problem));
        }
        habits::refusal(options, request)
    }

    fn play(&mut self, reply: &Reply, mut renderer: Renderer, number: usize) -> io::Result<()> {
        let mut head = Some(head(200, reply, "text/event-stream\r\ntransfer-encoding: chunked"));
        for step in &reply.steps {
            if !matches!(step, Step::Hold | Step::Pause(_)) {
                renderer.step(step);
                if renderer.out.len() < BATCH {
                    continue;
                }
            }
            self.send_chunks(&mut head, &mut renderer.out, b"")?;
            match step {
                Step::Hold => self.hold(number)?,
                Step::Pause(time) => std::thread::sleep(*time),
                _ => {}
            }
        }
        if reply.fixed.is_some() {
            return self.send_fixed(reply);
        }
        renderer.end(reply);
        if reply.ending == Ending::Drop {
            self.send_chunks(&mut head, &mut renderer.out, b"")?;
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        self.send_chunks(&mut head, &mut renderer.out, b"0\r\n\r\n")
    }

    /// A reply whose client has left must not take a release that is meant for a later one.
    fn hold(&self, number: usize) -> io::Result<()> {
        let mut state = self.shared.state.lock();
        while !state.stopped {
            let is_latest = number == state.requests.len();
            if !is_latest && !self.has_client() {
                break;
            }
            if state.releases > 0 {
                state.releases -= 1;
                return Ok(());
            }
            if is_latest && state.held != Some(number) {
                state.held = Some(number);
                self.shared.changed.notify_all();
            }
            self.shared.changed.wait(&mut state);
        }
        Err(io::ErrorKind::ConnectionAborted.into())
    }

    fn has_client(&self) -> bool {
        let _ = self.socket.set_nonblocking(true);
        let peeked = self.socket.peek(&mut [0]);
        let _ = self.socket.set_nonblocking(false);
        peeked.map_or_else(|error| error.kind() == io::ErrorKind::WouldBlock, |bytes| bytes > 0)
    }

    /// Each HTTP chunk reaches the client as a piece of its own, however TCP carries them.
    fn send_chunks(
        &mut self,
        head: &mut Option<String>,
        bytes: &mut Vec<u8>,
        tail: &[u8],
    ) -> io::Result<()> {
        if bytes.is_empty() && tail.is_empty() {
            return Ok(());
        }
        let mut wire = head.take().unwrap_or_default().into_bytes();
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let longest = [2, 16, 256, 1024][self.random.usize(..4)];
            let size =
                if self.shared.options.split { self.random.usize(1..=longest) } else { rest.len() };
            let piece;
            (piece, rest) = rest.split_at(size.min(rest.len()));
            write!(wire, "{:x}\r\n", piece.len())?;
            wire.extend_from_slice(piece);
            wire.extend_from_slice(b"\r\n");
        }
        bytes.clear();
        wire.extend_from_slice(tail);
        self.socket.write_all(&wire)
    }

    fn send_fixed(&mut self, reply: &Reply) -> io::Result<()> {
        let (status, body) = reply.fixed.as_ref().expect("a reply with a status");
        let head =
            head(*status, reply, &format!("application/json\r\ncontent-length: {}", body.len()));
        self.socket.write_all((head + body).as_bytes())
    }
}

fn head(status: u16, reply: &Reply, content: &str) -> String {
    let headers: String =
        reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    format!("HTTP/1.1 {status} Scripted\r\n{headers}content-type: {content}\r\n\r\n")
}

fn given_key(request: &Recorded) -> Option<&str> {
    let bearer =
        request.headers.get("authorization").and_then(|value| value.strip_prefix("Bearer "));
    let own = request.headers.get("x-api-key").map(String::as_str);
    let azure = request.headers.get("api-key").map(String::as_str);
    own.filter(|_| request.headers.contains_key("anthropic-version")).or(azure).or(bearer)
}
