//! Removes values that nothing reads, and scopes left empty.

use super::{Kernel, Stmt};

pub fn prune(kernel: &mut Kernel) {
    prune_block(&mut kernel.body, &mut vec![false; kernel.types.len()]);
}

/// Backwards, since every use follows its definition.
fn prune_block(block: &mut Vec<Stmt>, used: &mut [bool]) {
    block.reverse();
    block.retain_mut(|stmt| {
        let keep = match stmt {
            Stmt::Let(value, _) => used[value.0],
            Stmt::Loop { body, .. } | Stmt::If(_, body) => {
                prune_block(body, used);
                !body.is_empty()
            }
            _ => true,
        };
        if keep {
            stmt.operands().iter().for_each(|value| used[value.0] = true);
        }
        keep
    });
    block.reverse();
}
