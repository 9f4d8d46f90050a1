//! The calls into librealsense.

use std::collections::HashSet;
use std::ffi::{CString, c_void};
use std::fmt::Display;
use std::task::Poll;
use std::time::{SystemTime, UNIX_EPOCH};

use realsense_rust::base::Rs2Intrinsics;
use realsense_rust::context::Context;
use realsense_rust::device::Device;
use realsense_rust::frame::{ColorFrame, FrameEx};
use realsense_rust::kind::{
    Rs2CameraInfo, Rs2DistortionModel, Rs2Format, Rs2FrameMetadata, Rs2Option, Rs2StreamKind, Rs2TimestampDomain,
};
use realsense_rust::pipeline::{ActivePipeline, InactivePipeline};
use realsense_rust::sensor::Sensor;
use realsense_rust::stream_profile::StreamProfile;
use rgbs_camera::{Distortion, Intrinsics, LensModel};
use rgbs_core::Image;

use crate::stamp::Timing;
use crate::worker::{Library, Opened, Stream};
use crate::{Bag, Config, Mode, Offer};

/// The colour sensor counts exposure as UVC does.
const EXPOSURE_UNIT_S: f64 = 1e-4;

pub struct Librealsense {
    pub bag: Option<Bag>,
}

fn failed(error: impl Display) -> String {
    format!("librealsense: {error}")
}

impl Library for Librealsense {
    fn offers(&self) -> Result<Vec<Offer>, String> {
        let mut context = Context::new().map_err(failed)?;
        let devices = match &self.bag {
            Some(bag) => vec![context.add_device(&bag.path).map_err(failed)?],
            None => context.query_devices(HashSet::new()),
        };
        Ok(devices.iter().map(offer).collect())
    }

    fn open(&self, config: &Config) -> Result<(Opened, Box<dyn Stream>), String> {
        let mut request = realsense_rust::config::Config::new();
        request.enable_device_from_serial(&CString::new(&*config.serial).map_err(failed)?).map_err(failed)?;
        if let Some(bag) = &self.bag {
            request.enable_device_from_file(&bag.path, bag.looped).map_err(failed)?;
        }
        let Mode { width, height, rate_hz } = config.mode();
        request
            .enable_stream(Rs2StreamKind::Color, None, width, height, Rs2Format::Rgb8, rate_hz as usize)
            .map_err(failed)?;
        let pipeline = InactivePipeline::try_from(&Context::new().map_err(failed)?).map_err(failed)?;
        let pipeline = pipeline.start(Some(request)).map_err(|error| {
            format!("{}; close any other program that uses camera {}", failed(error), config.serial)
        })?;

        let profile = pipeline.profile();
        let stream = profile.streams().iter().find(|stream| is_colour(stream)).ok_or(failed("no colour stream"))?;
        let intrinsics = intrinsics(&stream.intrinsics().map_err(failed)?)?;
        let mut sensor = colour_sensor(profile.device()).ok_or(failed("no colour sensor"))?;
        let warnings = settings(config).filter_map(|(option, value)| set(&mut sensor, option, value).err()).collect();
        Ok((Opened { intrinsics, warnings }, Box::new(pipeline)))
    }

    fn reset(&self, serial: &str) {
        let Some(context) = self.bag.is_none().then(Context::new).and_then(Result::ok) else { return };
        let devices = context.query_devices(HashSet::new()).into_iter();
        devices.filter(|device| info(device, Rs2CameraInfo::SerialNumber) == serial).for_each(Device::hardware_reset);
    }
}

fn info(device: &Device, kind: Rs2CameraInfo) -> String {
    device.info(kind).map_or("unknown".into(), |text| text.to_string_lossy().into())
}

fn is_colour(profile: &StreamProfile) -> bool {
    profile.kind() == Rs2StreamKind::Color && profile.format() == Rs2Format::Rgb8
}

fn colour_sensor(device: &Device) -> Option<Sensor> {
    device.sensors().into_iter().find(|sensor| sensor.stream_profiles().iter().any(is_colour))
}

fn offer(device: &Device) -> Offer {
    let profiles = colour_sensor(device).map(|sensor| sensor.stream_profiles()).unwrap_or_default();
    // The wrapper tells a profile's size only through its intrinsics.
    let mode = |profile: &StreamProfile| {
        let size = profile.intrinsics().ok()?;
        Some(Mode { width: size.width(), height: size.height(), rate_hz: profile.framerate() as u32 })
    };
    let mut modes: Vec<_> = profiles.iter().filter(|profile| is_colour(profile)).filter_map(mode).collect();
    modes.sort();
    modes.dedup();
    Offer {
        name: info(device, Rs2CameraInfo::Name),
        serial: info(device, Rs2CameraInfo::SerialNumber),
        firmware: info(device, Rs2CameraInfo::FirmwareVersion),
        usb: info(device, Rs2CameraInfo::UsbTypeDescriptor),
        modes,
    }
}

fn intrinsics(theirs: &Rs2Intrinsics) -> Result<Intrinsics, String> {
    let lens = theirs.distortion();
    let model = match lens.model {
        Rs2DistortionModel::None => None,
        Rs2DistortionModel::BrownConrady => Some(LensModel::BrownConrady),
        Rs2DistortionModel::BrownConradyModified => Some(LensModel::ModifiedBrownConrady),
        Rs2DistortionModel::BrownConradyInverse => Some(LensModel::InverseBrownConrady),
        other => return Err(format!("its lens model is {other:?}, which rgbs does not implement; use a D435")),
    };
    let distortion = model.and_then(|model| Distortion::new(model, lens.coeffs.map(f64::from)));
    let [fx, fy, cx, cy] = [theirs.fx(), theirs.fy(), theirs.ppx(), theirs.ppy()].map(f64::from);
    let ours = Intrinsics { width: theirs.width(), height: theirs.height(), fx, fy, cx, cy, distortion };
    ours.check().map(|()| ours).map_err(|error| format!("its factory calibration is damaged: {error}"))
}

/// A camera keeps what the last program set, so the automatic modes are set too.
fn settings(config: &Config) -> impl Iterator<Item = (Rs2Option, f64)> {
    let settings = [
        // Otherwise the rate falls in dim light.
        (Rs2Option::AutoExposurePriority, Some(0.0)),
        (Rs2Option::GlobalTimeEnabled, Some(1.0)),
        (Rs2Option::EnableAutoExposure, Some(config.exposure.is_none().into())),
        (Rs2Option::Exposure, config.exposure.map(|seconds| (seconds / EXPOSURE_UNIT_S).round())),
        (Rs2Option::Gain, config.gain.map(f64::from)),
        (Rs2Option::EnableAutoWhiteBalance, Some(config.white_balance.is_none().into())),
        (Rs2Option::WhiteBalance, config.white_balance.map(|kelvin| (f64::from(kelvin) / 10.0).round() * 10.0)),
        (Rs2Option::PowerLineFrequency, config.mains_hz.map(|hz| if hz == 50 { 1.0 } else { 2.0 })),
    ];
    settings.into_iter().filter_map(|(option, value)| Some((option, value?)))
}

/// Sets an option and reads it back.
fn set(sensor: &mut Sensor, option: Rs2Option, value: f64) -> Result<(), String> {
    let outcome = sensor.set_option(option, value as f32);
    let cause = match (sensor.get_option(option), outcome) {
        (Some(found), _) if found == value as f32 => return Ok(()),
        (_, Err(error)) => error.to_string(),
        (Some(found), Ok(())) => format!("it reads {found}"),
        (None, Ok(())) => "it cannot be read back".into(),
    };
    Err(format!("its option {option:?} could not be set to {value}: {cause}"))
}

// Dropping the pipeline stops it. The wrapper's `stop` would leak the device.
impl Stream for ActivePipeline {
    fn poll(&mut self, image: &mut Image) -> Result<Option<Timing>, String> {
        let Poll::Ready(frames) = ActivePipeline::poll(self).map_err(failed)? else { return Ok(None) };
        let Some(frame) = frames.frames_of_type::<ColorFrame>().pop() else { return Ok(None) };
        (image.width, image.height) = (frame.width(), frame.height());
        image.rgb.clear();
        // A short frame leaves the image short, and is counted as bad.
        for row in bytes(&frame).chunks_exact(frame.stride().max(1)).take(image.height) {
            image.rgb.extend_from_slice(row.get(..image.width * 3).unwrap_or_default());
        }
        Ok(Some(timing(&frame)))
    }
}

#[allow(unsafe_code)]
fn bytes(frame: &ColorFrame) -> &[u8] {
    // SAFETY: librealsense gave this non-null address and this size for the frame's data, which it neither changes
    // nor frees until `frame` is dropped, and the slice borrows `frame`.
    unsafe { std::slice::from_raw_parts((frame.get_data() as *const c_void).cast(), frame.get_data_size()) }
}

fn timing(frame: &ColorFrame) -> Timing {
    let [readout_us, exposed_us] = [Rs2FrameMetadata::FrameTimestamp, Rs2FrameMetadata::SensorTimestamp]
        .map(|kind| frame.metadata(kind).map(|us| us as u32));
    // Global time is the wall clock's at the start of the readout.
    let lead_us = readout_us.zip(exposed_us).map_or(0, |(readout, exposed)| readout.wrapping_sub(exposed) as i32);
    let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    let global = frame.timestamp_domain() == Rs2TimestampDomain::GlobalTime;
    let global_age = global.then(|| wall - frame.timestamp() / 1e3 + f64::from(lead_us) / 1e6);
    Timing { number: frame.frame_number(), camera_us: exposed_us.or(readout_us), global_age }
}
