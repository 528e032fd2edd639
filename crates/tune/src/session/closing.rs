//! Checks the search's winners in the whole model, and puts those that win there on record.

use super::budget::HARD_LIMIT;
use super::{Session, Standing};
use crate::agenda::Agenda;
use crate::laps::MIN_ROUNDS;
use crate::model::{self, Config};
use crate::race::{Heat, Track};
use crate::records::Event;
use crate::{Error, Result, Verdict, finals};
use std::time::{Instant, SystemTime};
use tensmith_codegen::Schedule;
use tensmith_codegen::tune::Site;
use tensmith_graph::Kind;
use tensmith_remote::Leash;

/// The most whole models that are built for the closing race, beside the leader.
const FINALISTS: usize = 4;

impl Session<'_> {
    /// Races the finalists, and then their mix if there is time. Each race's winner goes on record at once.
    pub(super) fn close(&self, track: &mut Track, agenda: &Agenda, standing: &mut Standing) -> Result<()> {
        let (leader, round) = (agenda.finalist(0), self.round_time(track.costs(), agenda));
        // The untuned model and the leader run, and perhaps another that is on record.
        let certain = 2 + usize::from(![&Config::default(), &leader].contains(&&standing.holder));
        let build = self.build_time(track.costs(), agenda);
        let left = self.at(1.0).saturating_duration_since(Instant::now() + build).max(self.race_time());
        let room = if self.is_stopped() { 0 } else { self.room_for_finalists() };
        let others = (1..=room).take_while(|others| self.shortest_race(certain + others) <= left).count();
        let plain = Config::plain(leader.variant);
        let extra =
            [plain].into_iter().filter(|plain| plain.variant > 0).chain((1..).map(|rank| agenda.finalist(rank)));
        // With one lane they are built after the leader, and so only where builds are quick.
        let allowed = if self.stations[0].lanes() > 1 { round.mul_f64(1.5) } else { round };
        let last_start = self.job.budget.saturating_sub(self.shortest_race(certain + others));
        let heat = Heat {
            main: &[standing.holder.clone(), leader.clone()],
            extra: &extra.take(others).collect::<Vec<_>>(),
            extras_until: (Instant::now() + allowed).min(self.job.start + last_start),
            time: self.race_time(),
            min_rounds: MIN_ROUNDS,
            overtime_until: if self.is_stopped() { self.job.start } else { self.at(1.0) },
        };
        let began = Instant::now();
        self.race(track, &heat, standing)?;

        let mixed = finals::mix(&standing.results, &leader);
        let is_new = standing.results.contains_key(&leader) && !standing.results.contains_key(&mixed);
        if !is_new || self.is_stopped() || Instant::now() + began.elapsed() > self.at(HARD_LIMIT) {
            return Ok(());
        }
        let heat = Heat { main: &[standing.holder.clone(), mixed], extra: &[Config::plain(leader.variant)], ..heat };
        match self.race(track, &Heat { extras_until: began, ..heat }, standing) {
            Err(Error::Device(_)) if Leash::any_pulled() => Ok(()),
            raced => raced,
        }
    }

    fn race(&self, track: &mut Track, heat: &Heat, standing: &mut Standing) -> Result<()> {
        let results = track.run(heat)?;
        for config in heat.main {
            if let Some(Verdict::Wrong(why) | Verdict::Failed(why)) = track.fault(config) {
                (self.job.warn)(&format!(
                    "a set of tuned kernels is not used, as the whole model fails with it: {why}"
                ));
            }
        }
        let winner = finals::winner(&results, &standing.holder);
        let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        // The newest choice applies, whatever the clock said when the last was made.
        let unix_ms = now.max(standing.newest_ms + 1);
        let changes = self.model.changes(&winner, &standing.tuned, &standing.stale);
        let chosen =
            |(site, schedule): &(&Site, Schedule)| self.record(site, schedule.clone(), Event::Chosen { unix_ms });
        self.journal.append(&changes.iter().map(chosen).collect::<Vec<_>>())?;
        for (site, schedule) in &changes {
            model::set(&mut standing.tuned, site, schedule);
            standing.stale.remove(&site.key);
        }
        (standing.holder, standing.results, standing.newest_ms) = (winner, results, unix_ms);
        Ok(())
    }

    /// How many more models the device has memory to hold.
    fn room_for_finalists(&self) -> usize {
        let weights = self.job.graph.nodes.iter().map(|node| match &node.kind {
            Kind::Constant(tensor) => tensor.bytes().len() as u64,
            _ => 0,
        });
        let fit = self.job.target.max_buffer_bytes / (4 * weights.sum::<u64>()).max(1);
        FINALISTS.min(fit as usize)
    }
}
