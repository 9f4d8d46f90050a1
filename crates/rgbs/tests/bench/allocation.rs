use rgbs_pipeline::{Order, State};

use crate::station::{START, Station, ms};

#[test]
fn ten_thousand_control_ticks_allocate_and_free_nothing() {
    let mut station = Station::observing();
    let mut states = Vec::new();
    for tick in 0..10_000 {
        // Every kind of tick: enabling, running, pausing, holding, clearing, releasing and going home.
        match tick % 2500 {
            0 => _ = station.operator.order(Order::Adopt(station.rules)),
            10 => _ = station.operator.order(Order::Enable),
            300 => _ = station.operator.order(START),
            500 => station.bench.boards[0].cue(rgbs_serial::Cue::Stall { seconds: 0.2 }),
            1000 => station.bench.boards[0].cue(rgbs_serial::Cue::Stall { seconds: 0.8 }),
            1300 => _ = station.operator.order(Order::Clear),
            1350 => _ = station.operator.order(Order::Release),
            1900 => _ = station.operator.order(Order::Home),
            _ => {}
        }
        station.step_rig();
        station.step_rig();
        let (now, pipeline) = (station.bench.now, &mut station.bench.pipeline);
        let counted = allocation_counter::measure(|| pipeline.control.step(now));
        assert_eq!((counted.count_total, counted.count_current), (0, 0), "tick {tick}");
        pipeline.step(now, ms(20));
        states.push(station.state());
    }
    assert!([State::Ready, State::Running, State::Paused, State::Faulted].iter().all(|state| states.contains(state)));
    assert!(station.status().counts.plans > 100);
}
