//! Seeded random commands on one in-order queue, checked against a sequential model.

use super::*;

const ALLOCATION_COUNT: usize = 5;
const WORD_COUNT: usize = 4 * COUNTER_COUNT;

fn run_random_commands(fixture: &Fixture, seed: u64) -> TestResult {
    let (kinds, mut random) = (fixture.require_usm()?, fastrand::Rng::with_seed(seed));
    let delay_iterations = fixture.compute_iteration_count(1)?;
    let mut model = [[0u32; WORD_COUNT]; ALLOCATION_COUNT];
    let mut pointers = Vec::new();
    for words in &model {
        pointers.push(fixture.create_usm(UsmKind::Device, words)?);
    }
    for step in 0..400u32 {
        let to = random.usize(..ALLOCATION_COUNT);
        let from = (to + random.usize(1..ALLOCATION_COUNT)) % ALLOCATION_COUNT;
        let [to_offset, from_offset] =
            [(); 2].map(|()| random.usize(..=WORD_COUNT - COUNTER_COUNT));
        let destination = pointers[to].wrapping_byte_add(4 * to_offset);
        let source = pointers[from].wrapping_byte_add(4 * from_offset);
        let source_words = model[from][from_offset..][..COUNTER_COUNT].to_vec();
        let words = &mut model[to][to_offset..][..COUNTER_COUNT];
        let (rounds, enqueue) = (delay_iterations * random.u32(..2), fixture.queue.enqueue());
        match random.u8(..16) {
            0..4 => {
                let kernel =
                    create_kernel(fixture, "advance_delayed", destination, &[step, rounds])?;
                (random.u8(..4) == 0).then(|| allow_indirect_access(&kernel)).transpose()?;
                enqueue.launch(&kernel, COUNTER_COUNT)?;
                words.iter_mut().for_each(|word| *word = word.wrapping_mul(3).wrapping_add(step));
            }
            4..8 => {
                let kernel = create_kernel(fixture, "copy_delayed", destination, &[])?;
                fixture.set_usm_arg(&kernel, 1, source)?;
                kernel.set_arg(2, &rounds)?;
                enqueue.launch(&kernel, COUNTER_COUNT)?;
                words.copy_from_slice(&source_words);
            }
            8..11 => {
                ext_enqueue!(fixture, enqueue => clEnqueueMemcpyINTEL(CL_FALSE, destination, source, SIZE))?;
                words.copy_from_slice(&source_words);
            }
            11..13 => {
                ext_enqueue!(fixture, enqueue => clEnqueueMemFillINTEL(destination, as_void_ptr(&step), 4, SIZE))?;
                words.fill(step);
            }
            // Moves the contents, and frees the allocation while commands use it.
            13..15 => {
                let moved = fixture.allocate_usm(
                    kinds[random.usize(..2 * kinds.len()).saturating_sub(kinds.len())],
                    4 * WORD_COUNT,
                )?;
                ext_enqueue!(fixture, enqueue => clEnqueueMemcpyINTEL(CL_FALSE, moved, pointers[to], 4 * WORD_COUNT))?;
                fixture.free_usm(std::mem::replace(&mut pointers[to], moved))?;
            }
            _ => assert_eq!(
                fixture.read_usm::<u32>(source, COUNTER_COUNT)?,
                source_words,
                "seed {seed}, step {step}"
            ),
        }
    }
    for (pointer, words) in pointers.into_iter().zip(model) {
        assert_eq!(fixture.read_usm::<u32>(pointer, WORD_COUNT)?, words, "seed {seed}");
    }
    Ok(())
}

#[test]
fn random_commands_match_sequential_model() {
    run_plain_and_discrete(|fixture| {
        let first_seed = parse_variable("DRIVER_TESTS_SEED").unwrap_or(1);
        (first_seed..first_seed + 3).try_for_each(|seed| run_random_commands(fixture, seed))
    });
}
