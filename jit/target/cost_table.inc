// Every figure that the planner assumes of a processor. `python -m benchmarks.fit_costs` rewrites the
// column for the machine that it runs on.
//
// The `base` column is never refitted: saved tuning results are ranks among the options as it
// orders them.
//
// clang-format off
//   name                            base      intel     amd

// Memory, in cycles of one core.
COST(l2_bytes_per_cycle,              28,       28,       28)
// Beyond the second-level cache, in a long run.
COST(far_bytes_per_cycle,             4.6,      4.6,      8)
// Of that time, for a temporary that fits this share of the third level.
COST(recent_time_share,               1,        1,        0.35)
COST(recent_l3_share,                 0.25,     0.25,     0.25)
// Starting such a run.
COST(far_run_cycles,                  21,       21,       21)
// A run seldom starts on a cache line.
COST(run_padding_lines,               0.75,     0.75,     0.75)
// A buffer within this share is taken to be in cache.
COST(near_l2_share,                   0.5,      0.5,      0.5)
// Little of so large a result is in cache when it is read.
COST(uncached_bytes,                  16777216, 16777216, 16777216)
// Of the shorter of two activities that run side by side.
COST(overlapped_share,                0.8,      0.8,      0.8)
// What memory delivers during one wait, and then some.
COST(prefetch_bytes,                  4096,     4096,     4096)
COST(lookahead_pace,                  1.15,     1.15,     1.15)
// Of an array that only some tiles move.
COST(occasional_fetch_share,          0.25,     0.25,     0.25)

// Calls and threads.
COST(call_cycles,                     50,       50,       50)
COST(fork_cycles,                     6000,     6000,     6000)
// The work that repays a thread, in forks.
COST(forks_per_thread,                2.5,      2.5,      2.5)
// The work that repays one more task for each thread.
COST(task_cycles,                     200000,   200000,   200000)
// Threads seldom run at one speed.
COST(straggler_tasks,                 0.12,     0.12,     0.12)
COST(onednn_call_cycles,              8000,     8000,     8000)
// It packs the operands again in each call.
COST(onednn_element_cycles,           0.5,      0.5,      0.5)
// Products of 4-byte words on AMX, whose peak is 256. Not measured.
COST(tile_words_per_cycle,            100,      100,      100)
// For each byte that is copied or packed on the way there.
COST(tile_byte_cycles,                0.1,      0.1,      0.1)

// A kernel's instructions.
COST(issue_width,                     4,        4,        4)
COST(vector_operations_per_cycle,     2,        2,        2)
// Two at best, but not while the cache is being refilled.
COST(loads_per_cycle,                 1.5,      1.5,      1.5)
// This and the next three add to the busiest port's time.
COST(load_cycles,                     0.18,     0.18,     0.18)
COST(vector_load_cycles,              0.15,     0.15,     0.15)
COST(scalar_cycles,                   0.1,      0.1,      0.1)
COST(store_cycles,                    0.5,      0.5,      0.5)
COST(sum_latency,                     5,        5,        5)
COST(extremum_latency,                6,        6,        6)
// Shorter sums overlap with those of the next tile.
COST(overlapped_chain,                16,       16,       16)
COST(loop_exit_operations,            30,       30,       30)
COST(broadcast_conversion_operations, 3,        3,        3)
COST(vector_conversion_operations,    1.5,      1.5,      1.5)
COST(scattered_load_factor,           1.6,      1.6,      1.6)
COST(scattered_store_factor,          1.5,      1.5,      1.5)
COST(idle_strand_share,               0.5,      0.5,      0.5)
// Memory delivers most to a few streams at once.
COST(streams_wanted,                  4,        4,        4)
// More than the hardware's prefetcher can follow.
COST(streams_followed,                8,        8,        8)
COST(far_stream_operations,           0.5,      0.5,      0.5)
COST(near_stream_operations,          0.1,      0.1,      0.1)
COST(row_operations,                  2,        2,        2)
// Well within the cache of decoded instructions.
COST(body_operations,                 320,      320,      320)
// A larger tile is more code, and must earn its place.
COST(register_tile_price,             0.0005,   0.0005,   0.0005)
COST(brief_register_tile_price,       0.005,    0.005,    0.005)

// A first guess at a schedule, in passes over its vectors.
COST(guessed_copy,                    2,        2,        2)
COST(guessed_transposition,           4,        4,        4)
COST(guessed_misalignment,            0.25,     0.25,     0.25)
COST(guessed_reread,                  0.2,      0.2,      0.2)
COST(guessed_recomputation,           0.1,      0.1,      0.1)
COST(guessed_lane_fold,               2,        2,        2)
// A tile that is one vector wide loads a broadcast for each product.
COST(guessed_lone_vector,             0,        0.4,      0.4)

// What a cache tile keeps in the first two levels.
COST(usable_l1,                       0.6,      0.6,      0.6)
COST(usable_l2,                       0.8,      0.8,      0.8)
// What one operand may take of the translation buffer.
COST(mapped_pages,                    48,       48,       48)
COST(fetched_output_room,             1.5,      1.5,      1.5)
// The share of its size that a passing array takes.
COST(passing_room,                    0.25,     0.25,     0.25)
COST(staying_room,                    0.0625,   0.0625,   0.0625)
COST(crowding_start,                  0.6,      0.6,      0.6)
COST(long_sum_terms,                  320,      320,      320)

// What a kernel loses between those levels, per byte and per run of bytes.
COST(scratch_byte_cycles,             0.002,    0.002,    0.002)
COST(scratch_run_cycles,              0.6,      0.6,      0.6)
COST(array_byte_cycles,               0.02,     0.02,     0.02)
// Vectors that are read in place from one aligned run, as from frozen weights.
COST(panel_byte_cycles,               0.02,     0.002,    0.002)
COST(array_run_cycles,                1.4,      1.4,      1.4)
COST(array_vector_run_cycles,         4,        4,        4)
// No kernel is faster than the second level can refill the first.
COST(refill_byte_cycles,              0,        1.0 / 48, 1.0 / 28)
COST(written_byte_cycles,             0.05,     0.05,     0.05)
COST(written_run_cycles,              3.8,      3.8,      3.8)
// This and the next two are shares of the arithmetic's time.
COST(unaligned_slowdown,              0.15,     0.15,     0.15)
COST(crowding_slowdown,               0.3,      0.3,      0.3)
COST(spilling_slowdown,               0.22,     0.22,     0.22)
// A store that adds to what the output holds.
COST(adding_factor,                   1.3,      1.3,      1.3)

// What the stages move.
COST(packed_byte_cycles,              0.07,     0.07,     0.07)
COST(finished_byte_cycles,            0.11,     0.11,     0.11)
COST(pack_factor,                     1.3,      1.3,      1.3)
COST(fetch_factor,                    1.4,      1.4,      1.4)
// A line is read before it is written.
COST(write_factor,                    1.1,      1.1,      1.1)
// The same, for a store that goes around the cache.
COST(bypass_factor,                   0.6,      0.6,      0.6)
// What arithmetic and the lookahead fail to hide.
COST(exposed_share,                   0.43,     0.43,     0.7)
COST(tile_cycles,                     550,      550,      550)
// Of that, without a lookahead.
COST(plain_tile_share,                0.3,      0.3,      0.3)
// A larger packed tile is in the third level.
COST(spilling_l2_share,               0.3,      0.3,      0.3)
COST(spilling_byte_cycles,            0.35,     0.35,     0.35)
COST(spilled_byte_cycles,             0.05,     0.05,     0.05)
// The most scratch memory that a worker keeps there.
COST(spilled_bytes,                   8388608,  8388608,  8388608)

// Fusion. Rooms are the shares of the second level that a slice may fill.
COST(pass_small_room,                 0.125,    0.125,    0.125)
COST(pass_medium_room,                0.5,      0.5,      0.5)
COST(product_tiny_room,               1.0 / 12, 1.0 / 12, 1.0 / 12)
COST(product_small_room,              0.4,      0.4,      0.4)
COST(product_medium_room,             1.5,      1.5,      1.5)
COST(large_room,                      4,        4,        4)
COST(long_row_bytes,                  8388608,  8388608,  8388608)
// A temporary that takes more of a slice may be better off in a loop of its own.
COST(crowding_room,                   1e+18,    0.5,      0.5)
// Memory never needed is worth more than the model sees.
COST(unfused_pass_factor,             1.3,      1.3,      1.3)
COST(unfused_pass_cycles,             1000,     1000,     1000)
COST(unfused_large_factor,            1.12,     1.12,     1.12)
// For each piece of a cache line that threads write in turns.
COST(shared_line_cycles,              0,        20,       20)
// The next slice is fetched during this one.
COST(slice_crowding,                  0.2,      0.2,      0.2)

// Routines along lines. The first two are per element.
COST(scan_along_cycles,               2,        2,        2)
COST(scan_across_cycles,              1,        1,        1)
COST(extreme_vector_cycles,           3,        3,        3)
// For each halving of a line.
COST(sort_vector_cycles,              7,        7,        7)
// Starting and finishing a line.
COST(line_cycles,                     25,       25,       25)
// One halving of one search, in its routine and in a reference.
COST(search_step_cycles,              3,        3,        3)
COST(reference_step_cycles,           30,       30,       30)

// Contraction order. Only the ratios decide a path.
COST(order_flops_per_second,          2e11,     2e11,     2e11)
COST(order_bytes_per_second,          2.5e10,   2.5e10,   2.5e10)
COST(order_launch_seconds,            2e-08,    2e-08,    2e-08)
COST(order_exposed_share,             0.25,     0.25,     0.25)
// Starting and storing a sum, in multiply-adds.
COST(order_sum_overhead,              2,        2,        2)
// A small product has one thread and part-filled vectors, for so many multiply-adds.
COST(order_ramp_volume,               100000,   100000,   100000)
COST(order_ramp_penalty,              3,        3,        3)
// A product with no sum is seldom stored.
COST(order_fused_traffic,             0.5,      0.5,      0.5)

// Storing a value or computing it again, in vector additions per element.
COST(division_weight,                 3,        3,        3)
COST(transcendental_weight,           10,       10,       10)
COST(store_weight,                    6,        6,        6)
COST(launch_weight,                   256,      256,      256)
// A factor that each of so many columns uses is packed again for each tile of them.
COST(stored_factor_uses,              1e+18,    256,      256)
// The uses of each element that repay a pass over a factor, for a product of narrow types.
COST(narrow_factor_uses,              8,        8,        8)
// This much hides behind the store of a result.
COST(hidden_weight,                   3,        3,        3)
