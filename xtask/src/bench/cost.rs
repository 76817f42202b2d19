//! What a long session costs. It is a count of bytes, and the same on any machine.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::value::RawValue;
use tellin_testkit::Reply;

use super::rig::{Rig, answer};
use super::{Figures, figures, texts};

const STEPS: usize = 300;
const WINDOW: u64 = 1_000_000;
const BYTES_PER_TOKEN: usize = 4;
/// US dollars for a million tokens of input.
const REPEATED_PRICE: f64 = 0.10;
const FRESH_PRICE: f64 = 2.50;

/// A provider whose cache holds the latest request.
#[derive(Default)]
struct Bill {
    /// The tools, the instructions, then each item of the history.
    cached: Vec<String>,
    dollars: f64,
    largest: usize,
}

impl Bill {
    /// Gives the request's tokens, and how many of them repeat the start of the one before.
    fn charge(&mut self, request: &str) -> (usize, usize) {
        let fields: HashMap<&str, &RawValue> = serde_json::from_str(request).expect("an object");
        let history: Vec<&RawValue> = serde_json::from_str(fields["input"].get()).expect("a list");
        let start = ["tools", "instructions"].iter().filter_map(|name| fields.get(name).copied());
        let parts: Vec<&str> = start.chain(history).map(RawValue::get).collect();
        let same = self.cached.iter().zip(&parts).take_while(|(old, new)| old == *new).count();
        self.cached.truncate(same);
        self.cached.extend(parts[same..].iter().map(|part| part.to_string()));

        let tokens =
            |parts: &[&str]| parts.iter().map(|it| it.len()).sum::<usize>() / BYTES_PER_TOKEN;
        let all = tokens(&parts);
        let repeated = tokens(&parts[..same]);
        self.dollars +=
            (repeated as f64 * REPEATED_PRICE + (all - repeated) as f64 * FRESH_PRICE) / 1e6;
        self.largest = self.largest.max(all);
        (all, repeated)
    }
}

pub(super) fn long_session(rig: &Rig) -> Figures {
    let rig = Rig::with_window(rig.agent.clone(), 1, WINDOW).expect("a second home");
    let bill = Arc::new(Mutex::new(Bill::default()));
    let calls: Vec<_> = (0..STEPS).map(|step| rig.agent.run(&texts::print_10_kb(step))).collect();
    let calls = Mutex::new(calls.into_iter());
    let offer = rig.agent.offer_of_shell();
    let charged = bill.clone();
    rig.server.respond_with(move |request| {
        let (all, repeated) = charged.lock().unwrap().charge(request.text());
        let reply = match request.holds(&offer) {
            true => calls.lock().unwrap().next().unwrap_or_else(answer),
            false => Reply::new().text("A summary"),
        };
        reply.usage(all as u64, 10, repeated as u64)
    });
    rig.headless(&[]);
    rig.assert_sent(&format!("output of step {:04}, row 200", STEPS - 1));
    let bill = bill.lock().unwrap();
    figures([
        ("300 steps of 10 KB: cost of input, $", bill.dollars),
        ("300 steps of 10 KB: largest request, tokens", bill.largest as f64),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unchanged_start_is_cheap() {
        let mut bill = Bill::default();
        assert_eq!(bill.charge(r#"{"input":["aa","bb"],"tools":"tt"}"#), (3, 0));
        assert_eq!(bill.charge(r#"{"tools":"tt","input":["aa","bb","cc"]}"#), (4, 3));
        assert_eq!(bill.charge(r#"{"tools":"tt","input":["xx","bb","cc"]}"#), (4, 1));
        assert!((bill.dollars * 1e6 - (7.0 * FRESH_PRICE + 4.0 * REPEATED_PRICE)).abs() < 1e-9);
    }
}
