//! The files of a LeRobot v3.0 dataset.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, FixedSizeListArray, Float32Array, Float64Array, Int64Array, ListArray,
    RecordBatch, StringArray, StructArray,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;
use rgbs_core::Manifest;
use serde_json::{Value, json};

use super::features;
use super::rows::{Row, Take};
use super::stats::Stats;
use crate::Cause;

/// LeRobot's defaults.
const FILES_PER_FOLDER: usize = 1000;
const DATA_FILE_MB: usize = 100;
const VIDEO_FILE_MB: usize = 200;
/// Bounds the rows of the episode table that wait in memory.
const EPISODES_PER_ROW_GROUP: usize = 25;
/// A long episode's images would overflow one array's 32-bit offsets.
const ROWS_PER_BATCH: usize = 32;

pub struct Dataset {
    root: PathBuf,
    manifest: Manifest,
    /// The data file being filled, whose number is `full_files`.
    data: Option<ArrowWriter<File>>,
    full_files: usize,
    /// The table with a row for each episode.
    index: Option<ArrowWriter<File>>,
    episodes: usize,
    frames: usize,
    tasks: Vec<String>,
    stats: Stats,
}

impl Dataset {
    pub fn new(root: &Path, manifest: &Manifest) -> Self {
        Self {
            root: root.into(),
            manifest: manifest.clone(),
            data: None,
            full_files: 0,
            index: None,
            episodes: 0,
            frames: 0,
            tasks: Vec::new(),
            stats: Stats::new(manifest),
        }
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub fn add(&mut self, take: &Take) -> Result<(), Cause> {
        let task = self.tasks.iter().position(|task| *task == take.task).unwrap_or_else(|| {
            self.tasks.push(take.task.clone());
            self.tasks.len() - 1
        });
        for rows in &take.episodes {
            self.add_to_index(rows, &take.task)?;
            self.add_to_data(rows, task)?;
            self.stats.add(rows);
            self.episodes += 1;
            self.frames += rows.len();
        }
        Ok(())
    }

    /// `meta/info.json` comes last: nothing opens as a dataset without it.
    pub fn finish(mut self) -> Result<(), Cause> {
        self.data.take().into_iter().chain(self.index.take()).try_for_each(close)?;
        self.write_tasks()?;
        self.write_meta("stats.json", &format!("{:#}\n", Value::from_iter(self.stats.figures())))?;
        self.write_meta(Manifest::FILE, &self.manifest.to_json())?;
        let info = json!({
            "codebase_version": "v3.0",
            "robot_type": "xarm6_leap",
            "fps": self.manifest.rate_hz,
            "total_episodes": self.episodes,
            "total_frames": self.frames,
            "total_tasks": self.tasks.len(),
            "chunks_size": FILES_PER_FOLDER,
            "data_files_size_in_mb": DATA_FILE_MB,
            "video_files_size_in_mb": VIDEO_FILE_MB,
            "splits": { "train": format!("0:{}", self.episodes) },
            "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
            "video_path": null,
            "features": features::describe(&self.manifest),
        });
        self.write_meta("info.json", &format!("{info:#}\n"))
    }

    /// LeRobot's `chunk_index` and `file_index` of the data file being filled.
    fn data_file(&self) -> (usize, usize) {
        (self.full_files / FILES_PER_FOLDER, self.full_files % FILES_PER_FOLDER)
    }

    fn add_to_index(&mut self, rows: &[Row], task: &str) -> Result<(), Cause> {
        let (folder, file) = self.data_file();
        let place = json!({
            "episode_index": self.episodes,
            "tasks": [task],
            "length": rows.len(),
            "data/chunk_index": folder,
            "data/file_index": file,
            "dataset_from_index": self.frames,
            "dataset_to_index": self.frames + rows.len(),
            "meta/episodes/chunk_index": 0,
            "meta/episodes/file_index": 0,
        });
        let mut cells = place.as_object().expect("written as one").clone();
        // LeRobot rebuilds a dataset's statistics from these when episodes are deleted or split off.
        let mut stats = Stats::new(&self.manifest);
        stats.add(rows);
        for (key, figures) in stats.figures() {
            cells.extend(figures.into_iter().map(|(name, figure)| (format!("stats/{key}/{name}"), figure)));
        }
        let batch = table(cells.iter().map(|(name, cell)| (name.as_str(), column(&[cell]))))?;
        let index = match self.index.take() {
            Some(index) => index,
            None => self.create_table("meta/episodes/chunk-000/file-000.parquet", &batch)?,
        };
        let index = self.index.insert(index);
        index.write(&batch)?;
        if index.in_progress_rows() == EPISODES_PER_ROW_GROUP {
            index.flush()?;
        }
        Ok(())
    }

    fn add_to_data(&mut self, rows: &[Row], task: usize) -> Result<(), Cause> {
        let (folder, file) = self.data_file();
        let mut data = match self.data.take() {
            Some(data) => data,
            None => {
                let name = format!("data/chunk-{folder:03}/file-{file:03}.parquet");
                self.create_table(&name, &self.batch(rows, 0..1, task)?)?
            }
        };
        for first in (0..rows.len()).step_by(ROWS_PER_BATCH) {
            data.write(&self.batch(rows, first..rows.len().min(first + ROWS_PER_BATCH), task)?)?;
        }
        // A row group for each episode, as LeRobot writes them.
        data.flush()?;
        if data.bytes_written() < DATA_FILE_MB << 20 {
            self.data = Some(data);
        } else {
            close(data)?;
            self.full_files += 1;
        }
        Ok(())
    }

    fn batch(&self, episode: &[Row], frames: Range<usize>, task: usize) -> Result<RecordBatch, Cause> {
        let rows = &episode[frames.clone()];
        let mut columns: Vec<ArrayRef> = Vec::new();
        for (i, vector) in features::vectors(&self.manifest).iter().enumerate() {
            let values = Float32Array::from_iter_values(rows.iter().flat_map(|row| row.vectors[i].iter().copied()));
            let item = Field::new_list_field(DataType::Float32, true);
            columns.push(Arc::new(FixedSizeListArray::try_new(
                item.into(),
                vector.len as i32,
                Arc::new(values),
                None,
            )?));
        }
        for camera in 0..self.manifest.cameras.len() {
            let pngs = BinaryArray::from_iter_values(rows.iter().map(|row| &row.pngs[camera]));
            let image =
                table([("bytes", Arc::new(pngs) as _), ("path", Arc::new(StringArray::new_null(rows.len())) as _)])?;
            columns.push(Arc::new(StructArray::from(image)));
        }
        let seconds = frames.clone().map(|frame| (frame as f64 / f64::from(self.manifest.rate_hz)) as f32);
        columns.extend([
            Arc::new(rows.iter().map(|row| row.intervention).collect::<BooleanArray>()) as ArrayRef,
            Arc::new(Float32Array::from_iter_values(seconds)),
            integers(frames.clone()),
            integers(frames.clone().map(|_| self.episodes)),
            integers(frames.clone().map(|frame| self.frames + frame)),
            integers(frames.map(|_| task)),
        ]);
        table(features::describe(&self.manifest).keys().map(String::as_str).zip(columns))
    }

    fn write_tasks(&self) -> Result<(), Cause> {
        let texts = Arc::new(StringArray::from_iter_values(&self.tasks));
        let batch = table([("task_index", integers(0..self.tasks.len())), ("task", texts)])?;
        // LeRobot takes the text from the pandas index. Without this, each task would silently become its number.
        let describe = |name, pandas, numpy| json!({ "name": name, "field_name": name, "pandas_type": pandas, "numpy_type": numpy, "metadata": null });
        let columns = [describe("task_index", "int64", "int64"), describe("task", "unicode", "object")];
        let pandas = json!({ "index_columns": ["task"], "column_indexes": [], "columns": columns }).to_string();
        let schema = batch.schema().as_ref().clone().with_metadata([("pandas".to_owned(), pandas)]);
        let batch = batch.with_schema(schema.into())?;
        let mut writer = self.create_table("meta/tasks.parquet", &batch)?;
        writer.write(&batch)?;
        close(writer)
    }

    fn create_table(&self, name: &str, like: &RecordBatch) -> Result<ArrowWriter<File>, Cause> {
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None);
        // A PNG is compressed already.
        for key in features::image_keys(&self.manifest) {
            let column = ColumnPath::new(vec![key, "bytes".into()]);
            properties = properties.set_column_compression(column, Compression::UNCOMPRESSED);
        }
        Ok(ArrowWriter::try_new(self.create(name)?, like.schema(), Some(properties.build()))?)
    }

    fn write_meta(&self, name: &str, text: &str) -> Result<(), Cause> {
        let mut file = self.create(&format!("meta/{name}"))?;
        file.write_all(text.as_bytes())?;
        Ok(file.sync_all()?)
    }

    fn create(&self, name: &str) -> std::io::Result<File> {
        let path = self.root.join(name);
        fs::create_dir_all(crate::folder::parent(&path))?;
        File::create_new(path)
    }
}

fn table<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> Result<RecordBatch, Cause> {
    Ok(RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, column)| (name, column, true)))?)
}

/// A column of cells that are all of one kind: lists, texts, integers or floats.
fn column(cells: &[&Value]) -> ArrayRef {
    match cells[0] {
        Value::Array(_) => {
            let lists = || cells.iter().filter_map(|cell| cell.as_array());
            let items = column(&lists().flatten().collect::<Vec<_>>());
            let item = Field::new_list_field(items.data_type().clone(), true);
            Arc::new(ListArray::new(item.into(), OffsetBuffer::from_lengths(lists().map(Vec::len)), items, None))
        }
        Value::String(_) => Arc::new(StringArray::from_iter(cells.iter().map(|cell| cell.as_str()))),
        first if first.is_i64() => Arc::new(Int64Array::from_iter(cells.iter().map(|cell| cell.as_i64()))),
        _ => Arc::new(Float64Array::from_iter(cells.iter().map(|cell| cell.as_f64()))),
    }
}

fn integers(values: impl Iterator<Item = usize>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values.map(|value| value as i64)))
}

fn close(writer: ArrowWriter<File>) -> Result<(), Cause> {
    Ok(writer.into_inner()?.sync_all()?)
}
