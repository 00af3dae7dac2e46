// SPDX-License-Identifier: GPL-2.0

//! Tasks, their contexts, the clock, and the two schedulers.

use super::{
    napi::Instance,
    timer::Timer,
    Random,
    Signal,
    WaitQueue, //
};
use crate::time::{
    Delta,
    Jiffies, //
};
use core::cell::RefCell;
use generator::{
    Generator,
    Gn, //
};
use std::rc::Rc;

/// In words.
const STACK: usize = 0x8000;

/// Far beyond every time-out. Periodic work keeps the clock going in a run that hangs.
const END_OF_TIME: Delta = Delta::from_secs(300);

/// Beyond every chain of the layer's timers, and short of every time-out.
const TIME_TO_REST: Delta = Delta::from_millis(15);

/// Far beyond what a seeded run needs. Loom has a limit of its own.
const MOST_STEPS: u32 = 3_000_000;

pub(super) struct Sleep {
    pub(super) queue: WaitQueue,
    pub(super) deadline: Option<Delta>,
    /// The deadline is only a last resort.
    pub(super) expects_event: bool,
    /// Orders the waiters of a queue.
    pub(super) arrival: u32,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) sleep: Option<Sleep>,
    pub(super) timed_out: bool,
    /// Spinlocks held, and softirqs entered.
    pub(super) atomic: u32,
    in_interrupt: bool,
    ended: bool,
    /// With loom, while it is parked.
    parked: Option<loom::thread::Thread>,
    /// With a seed: how often it is picked, and what is left of it to run.
    speed: usize,
    coroutine: Option<Generator<'static, (), ()>>,
}

impl State {
    fn can_run(&self) -> bool {
        !self.ended && self.sleep.is_none()
    }

    pub(super) fn wake(&mut self, timed_out: bool) {
        self.sleep = None;
        self.timed_out = timed_out;
        if let Some(thread) = self.parked.take() {
            thread.unpark();
        }
    }
}

/// All that one run has.
#[derive(Default)]
pub(super) struct World {
    pub(super) tasks: Vec<State>,
    pub(super) current: usize,
    pub(super) now: Delta,
    pub(super) arrivals: u32,
    pub(super) queues: Vec<WaitQueue>,
    pub(super) timers: Vec<Rc<Timer>>,
    pub(super) napis: Vec<Rc<Instance>>,
    /// A timer expires while every task sleeps, so there is nothing to switch to.
    pub(super) is_idle: bool,
    /// Loom schedules if there is none.
    random: Option<Random>,
    /// One step in this many is a switch.
    switch_rate: usize,
    steps: u32,
    timeouts_allowed: bool,
    memory_is_short: bool,
    log: Vec<String>,
}

thread_local!(static WORLD: RefCell<World> = RefCell::default());

pub(super) fn world<R>(f: impl FnOnce(&mut World) -> R) -> R {
    WORLD.with_borrow_mut(f)
}

impl World {
    pub(super) fn me(&mut self) -> &mut State {
        &mut self.tasks[self.current]
    }

    /// Moves the clock on to the next deadline, if no task can run before that. Returns the timer
    /// that is then due, or else wakes the tasks that are.
    fn pass_idle_time(&mut self) -> Option<Rc<Timer>> {
        if self.tasks.iter().any(State::can_run) || self.tasks.iter().all(|task| task.ended) {
            return None;
        }
        let sleeps = || self.tasks.iter().filter_map(|task| task.sleep.as_ref());
        let timers = self.timers.iter().map(|timer| timer.deadline());
        match sleeps().map(|s| s.deadline).chain(timers).flatten().min() {
            Some(deadline) if deadline < END_OF_TIME => self.now = deadline,
            _ => {
                let queues: Vec<_> = sleeps().map(|sleep| sleep.queue.name()).collect();
                panic!("a hang: the tasks wait for {queues:?}");
            }
        }
        if let Some(timer) = self.timers.iter().find(|t| t.deadline() == Some(self.now)) {
            return Some(timer.clone());
        }
        for task in &mut self.tasks {
            if let Some(sleep) = task.sleep.take_if(|s| s.deadline == Some(self.now)) {
                assert!(
                    self.timeouts_allowed || !sleep.expects_event,
                    "a lost wake-up or completion: the wait for {} timed out",
                    sleep.queue.name()
                );
                task.wake(true);
            }
        }
        None
    }

    /// Speeds differ a thousandfold and change now and then, so each task is starved at times.
    fn pick(&mut self) -> Option<usize> {
        let random = self.random.as_ref()?;
        for task in &mut self.tasks {
            if task.speed == 0 || random.one_in(200) {
                task.speed = 1 << random.below(11);
            }
        }
        let speed = |task: &State| usize::from(task.can_run()) * task.speed;
        let mut left = random
            .bits()
            .checked_rem(self.tasks.iter().map(speed).sum::<usize>() as u64)?;
        self.tasks.iter().position(|task| {
            let (rest, found) = left.overflowing_sub(speed(task) as u64);
            left = rest;
            found
        })
    }
}

/// Runs `body` as the first task, on a schedule that follows from `seed`.
pub fn run_seeded(seed: u64, body: impl FnOnce(Random) + 'static) {
    let random = Random::new(seed);
    let choices = Random::new(random.bits());
    WORLD.set(World {
        switch_rate: random.pick(&[1, 2, 4, 16]),
        random: Some(random),
        ..World::default()
    });
    spawn(move || body(choices));

    while let Some(mut coroutine) = world(|w| {
        w.current = w.pick()?;
        w.me().coroutine.take()
    }) {
        coroutine.resume();
        world(|w| w.me().coroutine = Some(coroutine));
    }
}

/// Has loom run `body` in each order that takes at most `preemptions`.
///
/// Orders differ only from [`start_exploring`] on. Loom allows five tasks, this one included.
pub fn run_with_loom(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut loom = loom::model::Builder::new();
    loom.preemption_bound = Some(preemptions);
    loom.max_branches = 10_000;
    loom.expect_explicit_explore = true;
    loom.check(move || {
        let tasks = vec![State::default()];
        WORLD.set(World {
            tasks,
            ..World::default()
        });
        // Loom gives its first thread a small stack, and has no setting for that.
        stacker::grow(STACK * size_of::<usize>(), &body);
        end_task();
    });
}

/// Lets the set-up come to rest, and has loom try the orders of what follows.
pub fn start_exploring() {
    settle();
    loom::explore();
}

/// Lets all come to rest, and has loom run what follows in one order only.
pub fn stop_exploring() {
    settle();
    loom::stop_exploring();
}

pub struct Task(Signal<bool>);

impl Task {
    pub fn join(&self) {
        self.0.wait(|ended| ended);
    }
}

pub fn spawn(body: impl FnOnce() + 'static) -> Task {
    let ended = Signal::new("a task's end", false);
    let task = Task(ended.clone());
    let id = world(|w| w.tasks.len());
    world(|w| w.tasks.push(State::default()));
    let run = move || {
        world(|w| w.current = id);
        body();
        ended.update(|_| true);
        end_task();
    };
    struct OnOneThread<F>(F);
    // SAFETY: The coroutine never leaves this thread.
    unsafe impl<F> Send for OnOneThread<F> {}

    let run = OnOneThread(run);
    let run = move || ({ run }.0)();
    if uses_loom() {
        let builder = loom::thread::Builder::new().stack_size(STACK);
        builder.spawn(run).expect("a thread");
    } else {
        let coroutine = Gn::new_opt(STACK, run);
        world(|w| w.tasks[id].coroutine = Some(coroutine));
    }
    task
}

fn end_task() {
    might_sleep();
    world(|w| w.me().ended = true);
    pass_idle_time();
}

/// The last task to rest runs the timers, since loom has no task to spare for them.
fn pass_idle_time() {
    while let Some(timer) = world(World::pass_idle_time) {
        world(|w| w.is_idle = true);
        timer.expire();
        world(|w| w.is_idle = false);
    }
}

pub(crate) fn uses_loom() -> bool {
    world(|w| w.random.is_none())
}

/// Runs an operation of loom's, during which other tasks may run.
pub fn switch<R>(operation: impl FnOnce() -> R) -> R {
    let me = world(|w| w.current);
    let result = operation();
    world(|w| w.current = me);
    result
}

/// The seeded scheduler's step.
pub(crate) fn maybe_yield() {
    let switches = world(|w| {
        w.steps += 1;
        assert!(w.steps < MOST_STEPS, "a livelock");
        w.random.as_ref().is_some_and(|r| r.one_in(w.switch_rate))
    });
    if switches {
        #[expect(deprecated)]
        generator::yield_with(());
    }
}

/// Runs other tasks until this one's [`Sleep`] is over.
pub(super) fn suspend() {
    pass_idle_time();
    if world(|w| w.me().sleep.is_none()) {
        return;
    }
    if uses_loom() {
        world(|w| w.me().parked = Some(loom::thread::current()));
        switch(loom::thread::park);
    } else {
        #[expect(deprecated)]
        generator::yield_with(());
    }
}

pub fn sleep(time: Delta) {
    might_sleep();
    WaitQueue::new("the clock").wait(Some(time));
}

/// Returns when no other task and no timer has anything left to do.
pub fn settle() {
    sleep(TIME_TO_REST);
}

pub(super) fn as_interrupt(handler: impl FnOnce()) {
    world(|w| w.me().in_interrupt = true);
    handler();
    world(|w| w.me().in_interrupt = false);
}

pub fn in_interrupt() -> bool {
    world(|w| w.me().in_interrupt)
}

pub fn in_atomic() -> bool {
    world(|w| w.me().atomic != 0)
}

pub fn might_sleep() {
    assert!(!in_atomic(), "a call that sleeps, in atomic context");
}

pub fn now() -> Delta {
    world(|w| w.now)
}

pub(crate) fn time_of(jiffies: Jiffies) -> Delta {
    Delta::from_millis(jiffies as i64)
}

pub fn allow_timeouts() {
    world(|w| w.timeouts_allowed = true);
}

/// Has the allocations that cannot sleep fail, or succeed again.
pub fn set_memory_short(short: bool) {
    world(|w| w.memory_is_short = short);
}

pub(crate) fn memory_is_short() -> bool {
    world(|w| w.memory_is_short)
}

pub fn log(line: String) {
    world(|w| w.log.push(line));
}

/// Returns the kernel's log of this run, unless a panic has left the world borrowed.
pub fn logged() -> Vec<String> {
    WORLD.with(|world| world.try_borrow().map_or(Vec::new(), |w| w.log.clone()))
}
