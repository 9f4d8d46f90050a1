use std::time::Duration;

use rgbs_core::device::{self, Device, Phase, Request};
use rgbs_core::*;
use rgbs_serial::Driver as _;
use rgbs_tactile::{Baseline, Config, Cue, Driver, Emulator, Fault, Loopback, Preset, Scale, Server};

use crate::known_boards;

struct Skin(Forces);

impl Plant for Skin {
    fn forces(&self) -> Forces {
        self.0
    }

    fn joints(&self) -> JointStates {
        panic!("a board read the joints");
    }

    fn drive_arm(&mut self, _: &ArmJoints, _: &ArmJoints) {
        panic!("a board drove the arm");
    }

    fn drive_finger(&mut self, _: usize, _: Option<FingerDrive>) {
        panic!("a board drove a finger");
    }
}

fn preset(preset: Preset) -> Config {
    Config { scale: Scale::All(0.01), ..Config::new("board", preset, 0) }
}

struct Rig {
    now: Time,
    skin: Skin,
    device: Device<Forces, ()>,
    baseline: Baseline,
    loopback: Loopback,
}

impl Rig {
    fn new(config: &Config, board: &Config) -> Self {
        let (device, port) = device::link();
        let driver = Driver::new(config, port).unwrap();
        let (baseline, loopback) = (driver.baseline(), Loopback::new(driver, Emulator::new(board).unwrap()));
        Self { now: Time(0), skin: Skin([0.0; NODES]), device, baseline, loopback }
    }

    fn tared(config: &Config) -> Self {
        let mut rig = Self::new(config, config);
        assert_eq!(rig.read(280), [0.0; NODES], "{config:?}");
        rig
    }

    fn run(&mut self, ms: u32) -> Vec<Stamped<Forces>> {
        let mut samples = Vec::new();
        for _ in 0..ms / 2 {
            self.now += Duration::from_millis(2);
            self.loopback.step(self.now, &mut self.skin);
            samples.extend(std::iter::from_fn(|| self.device.sample()));
        }
        samples
    }

    #[track_caller]
    fn read(&mut self, ms: u32) -> Forces {
        self.run(ms).last().expect("a sample").value
    }

    #[track_caller]
    fn assert_offline(&self, words: &str) {
        let fault = self.device.monitor.report().fault.unwrap();
        assert!(fault.contains(words) && self.device.monitor.phase() == Phase::Offline, "{fault}");
    }
}

#[test]
fn every_known_board_gives_newtons_on_its_own_nodes() {
    for board in known_boards() {
        let scales = (0..board.nodes.len()).map(|index| if index == 1 { -0.02 } else { 0.01 }).collect();
        let config = Config { scale: Scale::Each(scales), ..board };
        let mut rig = Rig::tared(&config);
        rig.skin.0 = std::array::from_fn(|node| 0.3 + 0.0313 * node as f32);
        for (node, read) in rig.read(60).into_iter().enumerate() {
            let expected = if config.nodes.contains(&node) { rig.skin.0[node] } else { 0.0 };
            assert!((read - expected).abs() <= 0.0101, "node {node} reads {read} on {config:?}");
        }
        assert_eq!(rig.run(1000).len(), 50);
        let report = rig.device.monitor.report();
        assert_eq!((report.fault, report.bad_frames), (None, 0));
    }
}

#[test]
fn a_sudden_touch_arrives_with_its_own_time() {
    let mut rig = Rig::tared(&preset(Preset::Fsr));
    rig.run(10);
    rig.skin.0[5] = 8.0;
    let (pressed, samples) = (rig.now, rig.run(60));
    assert!(samples[0].time - pressed <= Duration::from_millis(20));
    assert_eq!(Vec::from_iter(samples.iter().map(|sample| sample.value[5])), [8.0; 3]);
}

#[test]
fn a_poor_line_gives_no_long_gap_and_no_large_false_force() {
    for kind in [Preset::Twintac, Preset::Fsr] {
        let mut rig = Rig::tared(&preset(kind));
        rig.skin.0 = [3.0; NODES];
        rig.run(100);
        rig.loopback.cue(Cue::Lose { fraction: 0.005, seed: 1 });
        rig.loopback.cue(Cue::Corrupt { fraction: 0.005, seed: 1 });
        let samples = rig.run(600_000);
        let longest_gap = samples.windows(2).map(|pair| pair[1].time - pair[0].time).max().unwrap();
        println!("{kind:?}: {} samples of 30000, longest gap {longest_gap:?}", samples.len());
        assert!(longest_gap <= Duration::from_millis(80));

        rig.loopback.cue(Cue::Corrupt { fraction: 0.05, seed: 2 });
        let (before, samples) = (rig.device.monitor.report().bad_frames, rig.run(600_000));
        let error =
            |sample: &Stamped<Forces>| sample.value[..8].iter().map(|read| (read - 3.0).abs()).fold(0.0, f32::max);
        let wrong = Vec::from_iter(samples.iter().map(error).filter(|&error| error > 0.0));
        let dropped = rig.device.monitor.report().bad_frames - before;
        println!("{kind:?}: {dropped} corrupt frames dropped, {} passed: {wrong:?}", wrong.len());
        assert!(wrong.iter().all(|&error| error <= 0.5001));
        assert!(rig.device.monitor.report().warnings[0].contains("lost or corrupt"));
    }
}

#[test]
fn a_lost_board_is_stale_and_returns_with_its_old_zero() {
    for (cue, words) in [(Cue::Vanish, "unplugged"), (Cue::Lose { fraction: 1.0, seed: 0 }, "silent")] {
        let mut rig = Rig::tared(&preset(Preset::Twintac));
        rig.skin.0 = [2.0; NODES];
        rig.loopback.cue(cue);
        rig.device.request(Request::Tare);
        assert_eq!(rig.run(1000), []);
        rig.assert_offline(words);
        rig.device.request(Request::Tare);
        rig.run(2);
        rig.loopback.cue(Cue::Healthy);
        let samples = rig.run(1000);
        assert!(samples.len() > 45 && samples.iter().all(|sample| sample.value[0] == 2.0));
        assert_eq!(rig.device.monitor.phase(), Phase::Observing);
    }
}

#[test]
fn a_backlog_is_not_passed_off_as_fresh() {
    let mut rig = Rig::tared(&preset(Preset::Twintac));
    rig.loopback.cue(Cue::Stall { seconds: 0.5 });
    assert_eq!(rig.run(500), []);
    rig.skin.0 = [1.0; NODES];
    let samples = rig.run(100);
    assert!(samples.len() >= 4 && samples.iter().all(|sample| sample.value[0] == 1.0));
}

#[test]
fn a_restart_and_its_banner_give_no_reading() {
    let mut rig = Rig::tared(&preset(Preset::Twintac));
    rig.loopback.cue(Cue::Fault(Fault::Restart));
    assert_eq!(Vec::from_iter(rig.run(100).iter().map(|sample| sample.value)), [[0.0; NODES]; 4]);
}

#[test]
fn taring_removes_drift_without_a_gap_and_the_dead_band_hides_noise() {
    let mut rig = Rig::tared(&Config { dead_band: 5.0, ..preset(Preset::Fsr) });
    rig.loopback.cue(Cue::Fault(Fault::Drift { counts: 5 }));
    assert_eq!(rig.read(40)[0], 0.0);
    rig.loopback.cue(Cue::Fault(Fault::Drift { counts: 30 }));
    assert_eq!(rig.read(40)[0], 0.3);
    rig.device.request(Request::Tare);
    let samples = rig.run(300);
    assert_eq!((samples.len(), samples[14].value), (15, [0.0; NODES]));
}

#[test]
fn a_saved_baseline_replaces_the_first_tare() {
    let config = preset(Preset::Twintac);
    let (mut rig, (device, port)) = (Rig::tared(&config), device::link());
    let mut driver = Driver::new(&config, port).unwrap();
    assert!(driver.restore(vec![0.0; 7]).is_err());
    driver.restore(rig.baseline.get().unwrap()).unwrap();
    (rig.device, rig.loopback) = (device, Loopback::new(driver, Emulator::new(&config).unwrap()));
    rig.skin.0 = [2.0; NODES];
    assert_eq!(rig.read(40)[0], 2.0);
}

#[test]
fn a_node_at_the_rail_is_named_and_a_count_beyond_it_is_dropped() {
    let config = Config { range: Some([0.0, 1023.0]), ..preset(Preset::Fsr) };
    let mut rig = Rig::new(&config, &preset(Preset::Fsr));
    rig.run(300);
    rig.loopback.cue(Cue::Fault(Fault::Stuck { node: 9, count: 1023 }));
    rig.run(1210);
    assert!(rig.device.monitor.report().warnings[0].starts_with("node 9 stays"));
    rig.loopback.cue(Cue::Fault(Fault::Stuck { node: 9, count: 1024 }));
    assert_eq!(rig.run(300), []);
}

#[test]
fn the_wrong_framing_shows_what_the_board_sends() {
    let mut rig = Rig::new(&preset(Preset::Twintac), &preset(Preset::Fsr));
    assert_eq!(rig.run(3200), []);
    rig.assert_offline(r#"20 27 34 21\r\n28 35 22 29\r\n36 23 30 37\r\n", expected lines of 8 numbers"#);
}

#[test]
fn a_count_too_large_for_a_reading_is_dropped() {
    let (mut device, port) = device::link();
    let mut driver = Driver::new(&Config { tare_frames: 1, ..preset(Preset::Twintac) }, port).unwrap();
    let huge = format!("{} ", "9".repeat(60)).repeat(8) + "\n";
    for (time, line) in (0..).zip(["\n", "0 0 0 0 0 0 0 0\n", &huge]) {
        driver.step(Time(time), line.as_bytes(), &mut Vec::new());
    }
    assert_eq!([device.sample().is_some(), device.sample().is_some()], [true, false]);
}

#[test]
fn the_pauses_of_a_slow_adapter_end_no_frame() {
    for (warning, samples) in [(None, 3), (Some("slow".to_string()), 0)] {
        let (mut device, port) = device::link();
        let mut driver = Driver::new(&Config { tare_frames: 1, ..preset(Preset::Fsr) }, port).unwrap();
        driver.connect(Time(0), warning);
        for (step, bytes) in (0..).zip(["1 2 3 4\n".repeat(3).as_bytes(), &[]].repeat(4)) {
            driver.step(Time(step * 8_000_000), bytes, &mut Vec::new());
        }
        assert_eq!(std::iter::from_fn(|| device.sample()).count(), samples);
    }
}

#[test]
fn the_drivers_thread_reads_a_terminal_and_reconnects() {
    let folder = tempfile::tempdir().unwrap();
    let config = Config { port: folder.path().join("board"), ..preset(Preset::Fsr) };
    let ((mut device, port), clock) = (device::link(), Clock::start());
    let thread = rgbs_tactile::spawn(Driver::new(&config, port).unwrap(), clock.clone(), || {}, || Ok(()));
    let mut server = Server::open(&config.port, Emulator::new(&config).unwrap()).unwrap();
    for force in [0.0, 1.5, 2.5] {
        while device.sample().is_none_or(|sample| sample.value[11] != force) {
            let now = clock.now();
            assert!(now.seconds() < 60.0, "{:?}", device.monitor.report());
            // A busy host holds the clock back, as it does in the demo.
            clock.allow_until(now + Duration::from_millis(2));
            server.pump(now, &mut Skin([force; NODES])).unwrap();
            std::thread::sleep(Duration::from_millis(1));
        }
        server.cue(Cue::Vanish);
        server.cue(Cue::Healthy);
    }
    drop(device);
    thread.join().unwrap();
}
