//! Tells when reading an input turns out to be expensive.
//!
//! Aliases and templates can make a short text large, so only reading the text shows its cost. The
//! counters sit deep inside the parser and the template engine, whose callbacks can carry nothing.

use std::cell::RefCell;

/// The bytes that are left, and what to call once they are spent.
type Allowance = (usize, Box<dyn FnOnce()>);

thread_local! {
    static ALLOWANCE: RefCell<Option<Allowance>> = const { RefCell::new(None) };
}

/// Runs `work` on this thread, and calls `on_exceeding` as soon as `work` has spent more than `bytes`.
pub(crate) fn with_allowance<T>(
    bytes: usize,
    on_exceeding: impl FnOnce() + 'static,
    work: impl FnOnce() -> T,
) -> T {
    ALLOWANCE.set(Some((bytes, Box::new(on_exceeding))));
    let result = work();
    ALLOWANCE.set(None);
    result
}

/// Counts memory that is about to be taken, or bytes that are copied.
pub(crate) fn spend(bytes: usize) {
    match ALLOWANCE.take() {
        Some((left, on_exceeding)) if left >= bytes => {
            ALLOWANCE.set(Some((left - bytes, on_exceeding)))
        }
        Some((_, on_exceeding)) => on_exceeding(),
        None => {}
    }
}
