//! The promises hold on graphs that nobody wrote.

use std::panic::{AssertUnwindSafe, catch_unwind};

use amends_core::{AfterPivot, Definition, Retry, Steps};
use amends_testkit::{Explorer, Mishap, Script, Sim};
use fastrand::Rng;

use crate::toy::*;

const SCRIPTS: [fn(&mut Sim<Toy>) -> &mut Script; 6] = [
    Sim::on::<Book>,
    Sim::on::<Hold>,
    Sim::on::<Pay>,
    Sim::on::<Mail>,
    Sim::on_undo::<Book>,
    Sim::on_undo::<Hold>,
];

/// A definition of about `size` steps, which the seed decides.
pub fn definition(seed: u64, size: u32) -> impl FnOnce(Steps<Toy>) -> Definition<Toy> {
    move |mut saga| {
        let rng = &mut Rng::with_seed(seed);
        if rng.u8(..4) == 0 {
            saga.deadline(HOUR * 2);
        }
        before_pivot(&mut saga, rng, size);
        if rng.u8(..3) == 0 {
            return saga.finish(|_| 0);
        }
        let (mut saga, _) = saga.pivot(|_| Pay(0));
        after_pivot(&mut saga, rng);
        saga.finish(|_| 0)
    }
}

fn before_pivot(saga: &mut Steps<Toy>, rng: &mut Rng, size: u32) {
    if size > 1 {
        let (left, mut other) = (rng.u32(1..size), rng.fork());
        let (holds, shape) = (rng.u8(..4) > 0, rng.u8(..5));
        let mut first = |saga: &mut Steps<Toy>| before_pivot(saga, rng, left);
        let mut second = |saga: &mut Steps<Toy>| before_pivot(saga, &mut other, size - left);
        match shape {
            0 | 1 => _ = saga.join(first, second),
            2 => {
                saga.when(move |_| holds, first);
                second(saga);
            }
            _ => {
                first(saga);
                second(saga);
            }
        }
        return;
    }
    let (number, retry) = (rng.u32(..4), Retry::attempts(rng.u32(1..=3)));
    match rng.u8(..10) {
        0 => saga.on_rollback(move |_, _| Regret(number)),
        1 => saga.check("lucky", move |_| if number > 0 { Ok(()) } else { Err("no") }),
        2 => _ = saga.wait::<Go>(HOUR),
        3 => _ = saga.step(move |_| Look(number)),
        4 | 5 => {
            let held = saga.step_each(move |_| (0..number).map(Hold).collect());
            saga.options(held).retry(retry).in_flight(rng.usize(1..=2));
        }
        _ => {
            let booked = saga.step(move |_| Book(number));
            saga.options(booked).retry(retry);
        }
    }
}

fn after_pivot(saga: &mut Steps<Toy, AfterPivot>, rng: &mut Rng) {
    let mail = |saga: &mut Steps<Toy, AfterPivot>| saga.ensure(|_| Mail(0));
    match rng.u8(..4) {
        0 => _ = mail(saga),
        1 => _ = saga.join(mail, mail),
        2 => _ = saga.when(|_| true, mail),
        _ => {}
    }
}

pub fn explorer(seed: u64, size: u32) -> Explorer {
    Explorer::with(definition(seed, size), &INPUT, stubs())
        .may_reject::<Book>(no)
        .may_reject::<Hold>(no)
        .may_reject::<Look>(no)
        .may_reject::<Pay>(no)
        .signal([Go(1)])
        .seed(seed)
}

/// Something happens to `sim`, which `rng` decides.
pub fn disturb(sim: &mut Sim<Toy>, rng: &mut Rng) {
    use Mishap::*;
    let script = rng.choice(SCRIPTS).unwrap();
    let mishap = rng.choice([Lost, AnswerLost, Transient, Bug, Interrupted, InDoubt]).unwrap();
    match rng.u8(..20) {
        0..7 => script(sim).times(rng.usize(1..5), mishap),
        7..10 => script(sim).hold(),
        10..12 => script(sim).mend(),
        12 => _ = sim.cancel("stop"),
        13 => _ = sim.signal(&Go(1)),
        14 => _ = sim.resume(),
        15 => _ = sim.outage(SECOND * rng.u32(..100)).restart(),
        _ => _ = sim.advance(SECOND * rng.u32(..100)),
    }
}

#[test]
fn small_random_graphs_survive_any_one_fault() {
    for seed in 0..30 {
        let coverage =
            explorer(seed, 3).faults(1).try_run().unwrap_or_else(|it| panic!("seed {seed}: {it}"));
        assert!(coverage.exhaustive, "seed {seed}");
    }
}

#[test]
fn large_random_graphs_survive_samples_of_six_faults() {
    for seed in 0..200 {
        let explorer = explorer(seed, 10).faults(6).max_states(1).samples(40);
        assert_eq!(explorer.try_run().map_err(|it| format!("seed {seed}: {it}")).err(), None);
    }
}

#[test]
fn random_graphs_end_after_random_trouble_on_a_running_clock() {
    for seed in 0..500 {
        let status = catch_unwind(AssertUnwindSafe(|| {
            let (mut sim, mut rng) = (defined(definition(seed, 6)), Rng::with_seed(!seed));
            (0..40).for_each(|_| disturb(&mut sim, &mut rng));
            for script in SCRIPTS {
                script(&mut sim).mend();
            }
            sim.run().resume().settle().status()
        }));
        assert!(status.as_ref().is_ok_and(|it| it.has_ended()), "seed {seed}: {status:?}");
    }
}
