//! Makes a checked body report an integer division by zero, on which a CPU would trap.

use tensmith_graph::custom::{Body, Division};

/// The divisor `value`, whose text is `b`, of the dividend `a`. If both are integers, a zero is reported and becomes
/// one. A constant quotient, which the first test finds by its being a null pointer, must stay a constant.
pub const DIVISOR: &str = "__builtin_choose_expr(sizeof(*(1 ? (void *)((long)(a / b) * 0l) : (int *)8)) == sizeof(int) \
    || __builtin_classify_type(a / b) != 1, b, \
    ({ __auto_type ts_by = +value; if (!ts_by) { *ts_status = fault; ts_by = 1; } ts_by; }))";

/// The body's text. The first division reports that fault, and the others those that follow.
pub fn with_tested_divisors(body: &Body, fault: usize) -> String {
    let mut additions = Vec::new();
    for (fault, Division { operands: [a, b], divisor, .. }) in (fault..).zip(&body.divisions) {
        additions
            .extend([(divisor.start, format!(" ts_divisor(({a}), ({b}), {fault}, (")), (divisor.end, "))".into())]);
    }
    additions.sort_by_key(|(at, _)| *at);
    let (mut text, mut done) = (String::new(), 0);
    for (at, addition) in additions {
        text.extend([&body.text[done..at], &addition]);
        done = at;
    }
    text + &body.text[done..]
}
