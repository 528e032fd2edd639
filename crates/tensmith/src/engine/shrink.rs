//! The ever smaller targets that are tried when a device refuses a kernel.

use tensmith_plan::{Kernel, Processor, Target};

/// The least local memory that the compiler can plan for.
const MIN_LOCAL_BYTES: u64 = 1 << 10;
/// A smaller group gains nothing by staging through local memory.
const MIN_STAGING_GROUP: u32 = 32;

/// What one kernel asks of a device.
pub(super) struct Demand {
    pub kernel: String,
    group_size: u32,
    local_bytes: u64,
}

impl Demand {
    pub(super) fn of(kernel: &Kernel) -> Self {
        Self { kernel: kernel.name.clone(), group_size: kernel.group_size, local_bytes: kernel.local_bytes }
    }
}

/// A target on which that kernel would ask for less, if there is one. It is always below `target`, so retries end.
///
/// `limit` is the largest group that the driver says it would take.
pub(super) fn below(target: &Target, demand: &Demand, limit: Option<u32>) -> Option<Target> {
    let mut smaller = target.clone();
    let limit = limit.filter(|limit| (1..demand.group_size).contains(limit));
    if limit.is_none() && demand.local_bytes > MIN_LOCAL_BYTES {
        smaller.local_bytes =
            (target.local_bytes.min(demand.local_bytes) / 2).max(MIN_LOCAL_BYTES).min(target.local_bytes);
    }
    if let Processor::Gpu { max_group, local_on_chip } = &mut smaller.processor {
        *max_group = limit.unwrap_or(demand.group_size / 2).max(1).min(*max_group);
        *local_on_chip &= *max_group >= MIN_STAGING_GROUP && smaller.local_bytes > MIN_LOCAL_BYTES;
    }
    (smaller != *target).then_some(smaller)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gpu() -> Target {
        Target::profile("opencl-1.2").unwrap()
    }

    fn demand(group_size: u32, local_bytes: u64) -> Demand {
        Demand { kernel: String::new(), group_size, local_bytes }
    }

    #[test]
    fn a_reported_limit_is_taken_at_once_and_local_memory_is_left_alone() {
        let smaller = below(&gpu(), &demand(256, 16 << 10), Some(64)).unwrap();
        assert_eq!(smaller.processor, Processor::Gpu { max_group: 64, local_on_chip: true });
        assert_eq!(smaller.local_bytes, gpu().local_bytes);
    }

    #[test]
    fn a_device_that_refuses_everything_is_given_up_on_after_the_smallest_target() {
        let greediest = |target: &Target| match target.processor {
            Processor::Gpu { max_group, .. } => demand(max_group, target.local_bytes),
            Processor::Cpu { .. } => unreachable!(),
        };
        let tried: Vec<_> = std::iter::successors(Some(gpu()), |last| below(last, &greediest(last), None)).collect();
        assert_eq!(tried.len(), 9);
        assert_eq!(tried[8].processor, Processor::Gpu { max_group: 1, local_on_chip: false });
        assert_eq!(tried[8].local_bytes, MIN_LOCAL_BYTES);
    }
}
