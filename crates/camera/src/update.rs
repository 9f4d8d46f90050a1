//! Changes one camera in a cameras file, and leaves the rest of the text as its owner wrote it.

use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, TableLike, Value};

use crate::edit::{edited, set};
use crate::import::{Imported, Pose, problem, refuse};
use crate::{CameraError, Example, Intrinsics, LensModel, Mount};

/// A camera that the file does not have yet. One import fills in half of it, and the mark keeps the other half unused.
const NEW_CAMERA: &str = r#"
[[camera]]
name = ""
example = true
mount = "base"
intrinsics = { width = 640, height = 480, fx = 610.0, fy = 610.0, cx = 319.5, cy = 239.5 }
camera_from_mount = [
  [0.0, 1.0, 0.0, 0.0],
  [1.0, 0.0, 0.0, -0.4],
  [0.0, 0.0, -1.0, 1.0],
  [0.0, 0.0, 0.0, 1.0],
]
"#;

/// The new text, and which of the camera's values are still examples.
pub fn update(
    text: &str,
    name: &str,
    serial: Option<&str>,
    imported: &Imported,
) -> Result<(String, Example), CameraError> {
    let (text, example) =
        edited(text, |document| apply(document, name, serial, imported)).map_err(|error| problem!("{error}"))?;
    Ok((text, example?))
}

fn apply(
    document: &mut DocumentMut,
    name: &str,
    serial: Option<&str>,
    imported: &Imported,
) -> Result<Example, CameraError> {
    if document.get("format").and_then(Item::as_integer) != Some(1) {
        return Err(unexpected("format", document.get("format"), "1"));
    }
    let camera = camera(document, name)?;
    let before = match camera.get("example") {
        None => Example::Both(false),
        Some(mark) => match (mark.as_bool(), mark.as_str()) {
            (Some(both), _) => Example::Both(both),
            (_, Some("pose")) => Example::Pose,
            (_, Some("intrinsics")) => Example::Intrinsics,
            _ => return Err(unexpected("example", Some(mark), "true, false, \"pose\" or \"intrinsics\"")),
        },
    };
    if let Some(lens) = &imported.lens {
        set_intrinsics(camera, &lens.intrinsics()?)?;
    }
    if let Some(pose) = &imported.pose {
        set_pose(camera, pose)?;
    }
    if let Some(serial) = serial {
        set(camera, "serial", serial);
    }
    let (example, mark): (_, Value) =
        match (before.pose() && imported.pose.is_none(), before.intrinsics() && imported.lens.is_none()) {
            (true, false) => (Example::Pose, "pose".into()),
            (false, true) => (Example::Intrinsics, "intrinsics".into()),
            (both, _) => (Example::Both(both), both.into()),
        };
    if example != before {
        set(camera, "example", mark);
    }
    Ok(example)
}

fn camera<'a>(document: &'a mut DocumentMut, name: &str) -> Result<&'a mut Table, CameraError> {
    let cameras = document.entry("camera").or_insert(ArrayOfTables::new().into()).as_array_of_tables_mut();
    let cameras = cameras.ok_or_else(|| problem!("its cameras are not `[[camera]]` tables"))?;
    let named = |camera: &Table| camera.get("name").and_then(Item::as_str) == Some(name);
    if !cameras.iter().any(named) {
        let template: DocumentMut = NEW_CAMERA.parse().expect("the template is TOML");
        let mut camera = template["camera"][0].as_table().expect("the template has a camera").clone();
        camera.set_position(None);
        set(&mut camera, "name", name);
        cameras.push(camera);
    }
    Ok(cameras.iter_mut().find(|camera| named(camera)).expect("it was there or has been added"))
}

fn set_intrinsics(camera: &mut Table, intrinsics: &Intrinsics) -> Result<(), CameraError> {
    let Intrinsics { width, height, fx, fy, cx, cy, distortion } = *intrinsics;
    let table = table(camera, "intrinsics")?;
    set(table, "width", width as i64);
    set(table, "height", height as i64);
    for (key, value) in [("fx", fx), ("fy", fy), ("cx", cx), ("cy", cy)] {
        set(table, key, value);
    }
    match distortion {
        Some(distortion) => {
            let model = match distortion.model {
                LensModel::BrownConrady => "brown_conrady",
                LensModel::ModifiedBrownConrady => "modified_brown_conrady",
                LensModel::InverseBrownConrady => "inverse_brown_conrady",
            };
            let table = self::table(table, "distortion")?;
            set(table, "model", model);
            set(table, "coefficients", Array::from_iter(distortion.coefficients));
        }
        None => drop(table.remove("distortion")),
    }
    // Tidies the spaces around an added key. A table on one line holds no comments to lose.
    if let Some(inline) = camera["intrinsics"].as_inline_table_mut().filter(|inline| !inline.to_string().contains('\n'))
    {
        inline.fmt();
    }
    Ok(())
}

fn set_pose(camera: &mut Table, pose: &Pose) -> Result<(), CameraError> {
    if pose.guess {
        return refuse!("the pose is only a guess; save the result that EasyHEC prints as Tc_c2b.txt and import that");
    }
    let Some(mount) = pose.mount else {
        return refuse!("the camera could be fixed or on the wrist; state `--mount base` or `--mount flange`");
    };
    set(camera, "mount", if mount == Mount::Base { "base" } else { "flange" });
    // Row by row, since a row may have a comment.
    let rows = pose.rows().map(Array::from_iter);
    match camera.get_mut("camera_from_mount").and_then(Item::as_array_mut).filter(|old| old.len() == 4) {
        Some(old) => rows.into_iter().enumerate().for_each(|(index, row)| drop(old.replace(index, row))),
        None => set(camera, "camera_from_mount", Array::from_iter(rows)),
    }
    Ok(())
}

fn table<'a>(parent: &'a mut dyn TableLike, key: &'static str) -> Result<&'a mut dyn TableLike, CameraError> {
    if !parent.contains_key(key) {
        set(parent, key, InlineTable::new());
    }
    let wrong = unexpected(key, parent.get(key), "a table");
    parent.get_mut(key).and_then(Item::as_table_like_mut).ok_or(wrong)
}

fn unexpected(key: &'static str, found: Option<&Item>, expected: &'static str) -> CameraError {
    CameraError::Value { key, found: found.map_or("missing".into(), |item| item.to_string().trim().into()), expected }
}
