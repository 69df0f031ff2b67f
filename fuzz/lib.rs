//! What every target checks: no panic, and no memory out of proportion to the input.

use logwake::probes::Changes;
use peak_alloc::PeakAlloc;

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

/// A full batch with its copies, and one `numeric` of the most digits.
const BASE_BYTES: usize = 12 << 20;
/// What zlib can pack into a byte, a few times over.
const BYTES_PER_BYTE: usize = 4096;

pub fn check(input: &[u8], decode: impl FnOnce(&[u8], fn(Changes)) -> bool) {
    ALLOCATOR.reset_peak_usage();
    let before = ALLOCATOR.current_usage();
    decode(input, |changes| {
        changes.print();
        changes.fold();
    });
    let used = ALLOCATOR.peak_usage().saturating_sub(before);
    assert!(used <= BASE_BYTES + BYTES_PER_BYTE * input.len(), "{} bytes took {used}", input.len());
}
