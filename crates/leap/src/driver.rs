//! The hand's driver. Every cycle it writes the goals and reads the positions. Between cycles it may do one chore.

use std::time::Duration;

use rgbs_core::device::{HandSample, Phase, Port, Request};
use rgbs_core::{HAND, Stamped, Time};
use rgbs_safety::{CheckedCommand, Limits};
use rgbs_serial::Settings;

use crate::bus::{Bus, Window};
use crate::health::{self, Taper};
use crate::table::{FIRMWARE, GOAL_CURRENT, GOAL_POSITION, HARDWARE_ERROR, TEMPERATURE, Table, ticks};
use crate::{Config, ConfigError, codec, enable};

const STATUS_PERIOD: Duration = Duration::from_millis(100);
const REPORT_PERIOD: Duration = Duration::from_millis(100);
const ENABLE_LIMIT: Duration = Duration::from_secs(3);
/// Long enough to ping every motor twice.
const ROLL_CALL: Duration = Duration::from_secs(1);
const WRONG_SETUP_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    /// Until all sixteen motors have answered, and are the right ones.
    Searching {
        since: Time,
        pings: usize,
    },
    /// Until the rest of their state is known, by the fast read if they have it.
    Probing,
    Observing,
    Enabling {
        since: Time,
    },
    Enabled {
        goals: Option<[i32; HAND]>,
        has_moved: bool,
        /// Only to open the hand, which no fault may prevent.
        letting_go: bool,
    },
    Faulted,
}

pub struct Driver {
    config: Config,
    limits: Limits,
    port: Port<HandSample, CheckedCommand>,
    bus: Bus,
    stage: Stage,
    taper: Taper,
    reboots: Vec<usize>,
    adapter_warning: Option<String>,
    cycle_due: Time,
    report_due: Time,
    is_chore_turn: bool,
    was_asked_to_enable: bool,
}

impl Driver {
    pub fn new(config: &Config, limits: &Limits, port: Port<HandSample, CheckedCommand>) -> Result<Self, ConfigError> {
        config.check()?;
        Ok(Self {
            config: config.clone(),
            limits: *limits,
            port,
            bus: Bus::new(config),
            stage: Stage::Searching { since: Time(0), pings: 0 },
            taper: Taper::default(),
            reboots: Vec::new(),
            adapter_warning: None,
            cycle_due: Time(0),
            report_due: Time(0),
            is_chore_turn: false,
            was_asked_to_enable: false,
        })
    }

    fn enter(&mut self, stage: Stage, fault: Option<String>) {
        self.stage = stage;
        // A command from before this stage is never followed.
        self.port.command();
        self.port.monitor.update(|report| report.fault = fault);
        self.port.monitor.set_phase(match stage {
            Stage::Searching { .. } | Stage::Probing => Phase::Offline,
            Stage::Observing | Stage::Enabling { .. } => Phase::Observing,
            Stage::Enabled { .. } => Phase::Enabled,
            Stage::Faulted => Phase::Faulted,
        });
    }

    fn search(&mut self, now: Time, why: String) {
        self.bus.restart();
        while self.port.request().is_some() {}
        self.enter(Stage::Searching { since: now, pings: 0 }, Some(why));
    }

    fn is_online(&self) -> bool {
        !matches!(self.stage, Stage::Searching { .. } | Stage::Probing)
    }

    fn has_read(&self, windows: &[Window]) -> bool {
        windows.iter().all(|&window| self.bus.read_at(window).is_some())
    }

    fn obey(&mut self, now: Time, request: Request) {
        match (request, self.stage) {
            (Request::Enable, Stage::Observing) => {
                self.bus.outdate();
                (self.taper, self.was_asked_to_enable) = (Taper::default(), true);
                self.enter(Stage::Enabling { since: now }, None);
            }
            (Request::Disable, Stage::Enabling { .. } | Stage::Enabled { .. }) => self.enter(Stage::Observing, None),
            (Request::LetGo, Stage::Observing | Stage::Faulted) => {
                let fault = self.port.monitor.report().fault;
                self.enter(Stage::Enabled { goals: None, has_moved: false, letting_go: true }, fault);
            }
            (Request::KeepGrip, _) => self.taper.stop(),
            (Request::Clear, Stage::Faulted) => {
                self.reboots = (0..HAND).filter(|&motor| health::has_shut_down(&self.bus.tables[motor])).collect();
                if self.reboots.is_empty() {
                    self.enter(Stage::Observing, None);
                } else {
                    self.search(now, format!("restarting motors {:?}; wait a moment", self.reboots));
                }
            }
            _ => {}
        }
    }

    /// Acts on what has just been read.
    fn assess(&mut self, now: Time) {
        let (tables, is_enabled) = (&self.bus.tables, matches!(self.stage, Stage::Enabled { .. }));
        match self.stage {
            Stage::Searching { .. } if self.has_read(&[Window::Setup]) => {
                if let Some(why) = health::wrong_setup(tables, &self.config) {
                    self.search(now, why);
                    (self.cycle_due, self.is_chore_turn) = (now + WRONG_SETUP_PAUSE, false);
                } else {
                    (self.stage, self.bus.fast) = (Stage::Probing, true);
                }
            }
            Stage::Probing if self.has_read(&[Window::Status, Window::Motion]) => {
                let firmware = tables.iter().map(|table| table.get(FIRMWARE)).min().unwrap_or_default();
                let (motor, read) = (self.config.model.motor().name, if self.bus.fast { "fast" } else { "plain" });
                let identity = format!("LEAP Hand, {HAND} x {motor}, firmware {firmware}, {read} sync read");
                let fault = health::fault(tables, false);
                self.port.monitor.update(|report| report.identity = identity);
                self.enter(if fault.is_some() { Stage::Faulted } else { Stage::Observing }, fault);
            }
            Stage::Observing | Stage::Enabling { .. } | Stage::Enabled { letting_go: false, .. } => {
                if let Some(why) = health::fault(tables, is_enabled) {
                    self.enter(Stage::Faulted, Some(why));
                }
            }
            _ => {}
        }
    }

    /// Acts on a read that was never answered.
    fn miss(&mut self, now: Time) {
        let why = |span: Duration, all_pinged| {
            let is_silent = |&motor: &usize| self.bus.heard[motor].is_none_or(|heard| now - heard >= span);
            health::silence(&(0..HAND).filter(is_silent).collect::<Vec<_>>(), all_pinged, &self.config)
        };
        match self.stage {
            Stage::Searching { since, .. } if now - since < ROLL_CALL => {}
            Stage::Searching { .. } => self.enter(self.stage, Some(why(ROLL_CALL, true))),
            Stage::Probing if self.bus.fast => {
                self.bus.restart();
                self.bus.fast = false;
            }
            _ => self.search(now, why(Duration::from_secs_f64(self.config.timeout / 2.0), false)),
        }
    }

    fn cycle(&mut self, now: Time, out: &mut Vec<u8>) {
        let period = Duration::from_secs(1) / self.config.rate_hz;
        self.cycle_due = if now - self.cycle_due < period / 2 { self.cycle_due + period } else { now + period };
        if let Stage::Enabled { goals, has_moved, .. } = &mut self.stage {
            let before = *goals;
            // Unchanged goals are written again, in case the last write was lost.
            *goals = self.port.command().map(|command| command.hand().map(ticks)).or(before);
            *has_moved |= before.is_some() && before != *goals;
            let values = (0..).zip(goals.iter().flatten().copied());
            codec::sync_write(out, GOAL_POSITION.address, GOAL_POSITION.size, values);
        }
        match self.stage {
            Stage::Searching { .. } if !self.reboots.is_empty() => {}
            Stage::Searching { .. } => self.bus.read(now, Window::Setup, out),
            _ => self.bus.read(now, Window::Motion, out),
        }
    }

    fn chore(&mut self, now: Time, out: &mut Vec<u8>) {
        match &mut self.stage {
            Stage::Searching { pings, .. } => {
                let (motor, code) = self.reboots.pop().map_or((*pings % HAND, codec::PING), |at| (at, codec::REBOOT));
                *pings += 1;
                self.bus.tell(now, motor, code, out);
            }
            &mut Stage::Enabling { since } => self.enable(now, since, out),
            _ => {
                let is_due = self.bus.read_at(Window::Status).is_none_or(|read| now - read >= STATUS_PERIOD);
                let is_news = |(table, alert): (&Table, bool)| alert && table.get(HARDWARE_ERROR) == 0;
                if is_due || self.bus.tables.iter().zip(self.bus.alerts).any(is_news) {
                    if self.is_online() {
                        let caps = self.taper.caps(now, &self.bus.tables, &self.config);
                        self.lower_current(caps, out);
                    }
                    if matches!(self.stage, Stage::Enabled { has_moved: true, letting_go: false, .. }) {
                        self.restore_current(out);
                    }
                    self.bus.read(now, Window::Status, out);
                }
            }
        }
    }

    fn enable(&mut self, now: Time, since: Time, out: &mut Vec<u8>) {
        if self.has_read(&[Window::Setup, Window::Status, Window::Motion]) {
            let tables = &self.bus.tables;
            let writes = enable::next_writes(tables, &self.config);
            let late = writes.first().filter(|_| now - since > ENABLE_LIMIT);
            let fault = health::wrong_setup(tables, &self.config)
                .or_else(|| enable::refusal(tables, &self.limits))
                .or_else(|| late.map(|&write| enable::failure(tables, write)));
            if fault.is_some() {
                return self.enter(Stage::Faulted, fault);
            }
            if writes.is_empty() {
                return self.enter(Stage::Enabled { goals: None, has_moved: false, letting_go: false }, None);
            }
            enable::send(&writes, out);
            self.bus.outdate();
        }
        self.bus.read(now, if self.has_read(&[Window::Setup]) { Window::Status } else { Window::Setup }, out);
    }

    /// For the fingers that kept a lower cap when they were enabled.
    fn restore_current(&self, out: &mut Vec<u8>) {
        let cap = self.config.current_cap_ma().into();
        let low = (0..).zip(&self.bus.tables).filter(|(_, table)| table.get(GOAL_CURRENT) < cap);
        codec::sync_write(out, GOAL_CURRENT.address, GOAL_CURRENT.size, low.map(|(id, _)| (id, cap)));
    }

    /// Never raises a cap.
    fn lower_current(&self, caps: [Option<i32>; HAND], out: &mut Vec<u8>) {
        let lower = (0..).zip(self.bus.tables.iter().zip(caps)).filter_map(|(id, (table, cap))| {
            cap.filter(|&cap| table.has_torque() && cap < table.get(GOAL_CURRENT)).map(|cap| (id, cap))
        });
        codec::sync_write(out, GOAL_CURRENT.address, GOAL_CURRENT.size, lower);
    }

    fn report(&self) {
        let mut warnings = Vec::from_iter(self.adapter_warning.clone());
        if self.is_online() {
            let is_enabled = matches!(self.stage, Stage::Enabled { .. });
            warnings.extend(health::warnings(&self.bus.tables, &self.config, is_enabled));
        }
        let hottest = self.bus.tables.iter().map(|table| table.get(TEMPERATURE)).max().filter(|_| self.is_online());
        self.port.monitor.update(|report| {
            self.bus.tally.fill(report, warnings);
            report.celsius = hottest;
        });
    }
}

impl rgbs_serial::Driver for Driver {
    fn settings(&self) -> Settings {
        Settings { path: self.config.port.clone(), baud: self.config.baud, dtr: true, rts: true }
    }

    fn connect(&mut self, now: Time, warning: Option<String>) {
        self.adapter_warning = warning;
        self.search(now, "looking for the motors; wait a moment".into());
    }

    fn disconnect(&mut self, why: String) {
        (self.adapter_warning, self.is_chore_turn) = (None, false);
        self.reboots.clear();
        self.search(Time(0), why);
        self.report();
    }

    fn step(&mut self, now: Time, input: &[u8], output: &mut Vec<u8>) {
        if !input.is_empty() {
            if let Some(time) = self.bus.receive(now, input).filter(|_| self.is_online()) {
                let tables = self.bus.tables.each_ref();
                let value = HandSample { position: tables.map(Table::position), goal: tables.map(Table::goal) };
                self.port.publish(Stamped { time, value });
            }
            self.assess(now);
        }
        while let Some(request) = self.port.request() {
            self.obey(now, request);
        }
        while self.bus.expire(now) {
            self.miss(now);
        }
        if now >= self.bus.free_at() && std::mem::take(&mut self.is_chore_turn) {
            self.chore(now, output);
        }
        if now >= self.due() {
            self.cycle(now, output);
            self.is_chore_turn = true;
        }
        if now >= self.report_due {
            self.report_due = now + REPORT_PERIOD;
            self.report();
        }
    }

    fn due(&self) -> Time {
        if self.is_chore_turn { self.bus.free_at() } else { self.bus.free_at().max(self.cycle_due) }
    }

    fn is_abandoned(&self) -> bool {
        self.port.is_abandoned()
    }

    /// Nobody will watch the motors' heat from now on, so they keep their grip with less current.
    fn part(&self, output: &mut Vec<u8>) {
        let holding = self.config.holding_cap_ma().into();
        if self.was_asked_to_enable {
            // Caps may have been raised since they were last read.
            codec::sync_write(output, GOAL_CURRENT.address, GOAL_CURRENT.size, (0..).zip([holding; HAND]));
        } else {
            self.lower_current([Some(holding); HAND], output);
        }
    }
}
