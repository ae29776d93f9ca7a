//! A small work-stealing runtime that marks each task as a region, with what it depends on.
//!
//!     cargo build --release -p corescope --example pipeline
//!     corescope run --region-events page-faults -- target/release/examples/pipeline
//!     corescope regions
//!
//! Chunks are read and then sorted, pairs of sorted runs are merged until one is left, and that is
//! checked. One chunk is far larger than the others, so the critical path goes through it.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex};

use corescope::RegionHandle;

const CHUNKS: usize = 16;
const LARGE_CHUNK: usize = 5;

type Data = Vec<u64>;

struct Task {
    name: &'static str,
    inputs: Vec<usize>,
    work: Box<dyn Fn(Vec<Data>) -> Data + Sync>,
}

struct State {
    /// Each worker's ready tasks. It takes its own newest, or else steals another's oldest.
    queues: Vec<VecDeque<usize>>,
    results: Vec<Option<(Data, RegionHandle)>>,
    left: usize,
}

fn read(seed: u64, length: usize) -> Data {
    let next = |value: &u64| {
        Some(
            value
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1)
                .rotate_left(17),
        )
    };
    std::iter::successors(Some(seed), next)
        .take(length)
        .collect()
}

fn sort(mut inputs: Vec<Data>) -> Data {
    let mut data = inputs.remove(0);
    let middle = data.len() / 2;
    corescope::region!("partition", data.select_nth_unstable(middle));
    for half in data.chunks_mut(middle) {
        corescope::region!("sort half");
        half.sort_unstable();
    }
    data
}

fn merge(inputs: Vec<Data>) -> Data {
    let mut data = inputs.concat();
    // A stable sort finds the two runs, and merges them.
    data.sort();
    data
}

fn check(inputs: Vec<Data>) -> Data {
    assert!(inputs[0].is_sorted());
    vec![inputs[0].len() as u64]
}

fn plan() -> Vec<Task> {
    let mut tasks = Vec::new();
    let mut add = |name, inputs, work| {
        tasks.push(Task { name, inputs, work });
        tasks.len() - 1
    };
    let mut runs = VecDeque::new();
    for chunk in 0..CHUNKS {
        let length = if chunk == LARGE_CHUNK {
            3_000_000
        } else {
            400_000
        };
        let input = add(
            "read",
            vec![],
            Box::new(move |_| read(chunk as u64, length)),
        );
        runs.push_back(add("sort", vec![input], Box::new(sort)));
    }
    while runs.len() > 1 {
        let pair = runs.drain(..2).collect();
        runs.push_back(add("merge", pair, Box::new(merge)));
    }
    add("check", runs.into(), Box::new(check));
    tasks
}

fn work(me: usize, tasks: &[Task], state: &Mutex<State>, changed: &Condvar) {
    let mut shared = state.lock().unwrap();
    while shared.left > 0 {
        let own = shared.queues[me].pop_back();
        let Some(index) = own.or_else(|| shared.queues.iter_mut().find_map(VecDeque::pop_front))
        else {
            shared = changed.wait(shared).unwrap();
            continue;
        };
        let task = &tasks[index];
        let (inputs, sources): (Vec<Data>, Vec<RegionHandle>) = task
            .inputs
            .iter()
            .map(|&input| shared.results[input].take().unwrap())
            .unzip();
        drop(shared);

        let region = corescope::region(task.name);
        sources
            .into_iter()
            .for_each(|source| region.depends_on(source));
        let result = ((task.work)(inputs), region.end());

        shared = state.lock().unwrap();
        shared.results[index] = Some(result);
        shared.left -= 1;
        let is_ready = |task: &Task| {
            task.inputs.contains(&index)
                && task
                    .inputs
                    .iter()
                    .all(|&input| shared.results[input].is_some())
        };
        let ready = tasks.iter().position(is_ready);
        shared.queues[me].extend(ready);
        changed.notify_all();
    }
}

pub fn main() {
    let tasks = plan();
    let workers = std::thread::available_parallelism().map_or(2, |count| count.get().clamp(2, 8));
    let mut queues = vec![VecDeque::new(); workers];
    queues[0].extend((0..tasks.len()).filter(|&index| tasks[index].inputs.is_empty()));
    let results = vec![None; tasks.len()];
    let (state, changed) = (
        Mutex::new(State {
            queues,
            results,
            left: tasks.len(),
        }),
        Condvar::new(),
    );
    std::thread::scope(|threads| {
        for me in 0..workers {
            let (tasks, state, changed) = (&tasks, &state, &changed);
            let worker = std::thread::Builder::new().name(format!("worker {me}"));
            worker
                .spawn_scoped(threads, move || work(me, tasks, state, changed))
                .unwrap();
        }
    });
    let (checked, _) = state.into_inner().unwrap().results.pop().flatten().unwrap();
    println!("sorted {} numbers with {workers} workers", checked[0]);
}
