// SPDX-License-Identifier: GPL-2.0

use crate::{
    gather::{
        hold::{
            Hold,
            Verdict, //
        },
        Gathering,
        Patience,
        Rhythm,
        Task, //
    },
    poll::deferral::{
        Deferral,
        REVIEW_AFTER, //
    }, //
};
use kernel::{
    prelude::*,
    time::Delta, //
};

/// Longer than any test, so that every load is busy enough.
const BOUND: Delta = Delta::from_secs(3600);

const PATIENT: Patience = 200;

/// Has `count` connections each receive and then each answer, and returns the last's patience.
fn echo(link: &Gathering, count: usize) -> Result<Patience> {
    let (mut rhythms, mut last) = (KVec::new(), 0);
    for _ in 0..count {
        rhythms.push(Rhythm::default(), GFP_KERNEL)?;
    }
    for _ in 0..2 {
        for rhythm in &mut rhythms {
            last = link.arrived(rhythm);
        }
        for rhythm in &mut rhythms {
            link.wrote(rhythm, 1, None, false);
        }
    }
    Ok(last)
}

/// Has `count` connections answer in turn, and returns the verdict on a quick one's write then.
///
/// One request is still unread if there `are_more`.
fn verdict_after(count: usize, task_of: fn(usize) -> Task, are_more: bool) -> Result<Verdict> {
    let (link, mut rhythms) = (Gathering::new()?, <[Rhythm; 32]>::default());
    let answer = |hold: &mut Hold, rhythm: &mut Rhythm, task| -> Result<Verdict> {
        link.read(rhythm, task);
        let write = link.wrote(rhythm, task, Some(BOUND), false).ok_or(EINVAL)?;
        Ok(hold.offer(&link, write, false))
    };
    let mut hold = Hold::default();
    for answers in [rhythms.len(), count] {
        hold.end(&link);
        for rhythm in &mut rhythms {
            link.arrived(rhythm);
        }
        for (index, rhythm) in rhythms.iter_mut().enumerate().take(answers) {
            answer(&mut hold, rhythm, task_of(index))?;
        }
    }
    for rhythm in rhythms.iter_mut().skip(count + usize::from(are_more)) {
        link.leave(rhythm);
    }
    answer(&mut hold, &mut Rhythm::default(), 50)
}

#[kunit_tests(smc_wr_pacing)]
mod tests {
    use super::*;

    #[test]
    fn patience_is_the_number_of_others() -> Result {
        for count in [1, 8, 255] {
            assert_eq!(echo(&Gathering::new()?, count)?, count as Patience);
        }
        Ok(())
    }

    #[test]
    fn a_quick_connection_is_impatient_on_a_busy_link() -> Result {
        let (link, mut quick) = (Gathering::new()?, Rhythm::default());
        for _ in 0..3 {
            echo(&link, 64)?;
            assert!(link.arrived(&mut quick) <= 1);
            link.wrote(&mut quick, 1, None, false);
        }
        Ok(())
    }

    #[test]
    fn a_quick_write_passes_an_event_loop_that_has_more_to_answer() -> Result {
        let (event_loop, threads) = (|_| 1, |index| 1 + index as Task);
        assert_eq!(verdict_after(3, event_loop, true)?, Verdict::Pass);
        assert_eq!(verdict_after(3, event_loop, false)?, Verdict::Send);
        assert_eq!(verdict_after(1, threads, true)?, Verdict::Send);
        Ok(())
    }

    #[test]
    fn deferral_begins_after_a_window_of_patient_messages() {
        let mut deferral = Deferral::new();
        deferral.note(REVIEW_AFTER - 1, PATIENT);
        assert!(!deferral.review(|| Some(BOUND)));
        assert_eq!(deferral.next(), None);

        deferral.note(1, PATIENT);
        assert!(deferral.review(|| Some(BOUND)));
        assert_eq!(deferral.next(), Some(BOUND));

        // A quick connection's next message is about to come.
        deferral.note(1, 1);
        assert_eq!(deferral.next(), None);
    }

    #[test]
    fn deferral_ends_for_quick_connections_or_by_the_setting() {
        for (quick, bound) in [(REVIEW_AFTER / 4 + 1, Some(BOUND)), (0, None)] {
            let mut deferral = Deferral::new();
            deferral.note(REVIEW_AFTER, PATIENT);
            assert!(deferral.review(|| Some(BOUND)));

            deferral.note(quick, 1);
            deferral.note(REVIEW_AFTER - quick, PATIENT);
            assert!(deferral.review(|| bound));
            assert_eq!(deferral.next(), None);
        }
    }
}
