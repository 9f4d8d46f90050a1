//! The files of a LeRobot v3.0 dataset.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::{
    ArrayRef, BinaryArray, FixedSizeListArray, Float32Array, Int64Array, RecordBatch, StringArray, StructArray,
};
use arrow_schema::{DataType, Field};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use rgbs_core::Manifest;
use serde_json::{Map, Value, json};

use super::features;
use super::rows::{Row, Take};
use super::stats::{ImageStats, VectorStats};
use crate::Cause;

/// LeRobot's defaults.
const FILES_PER_FOLDER: usize = 1000;
const DATA_FILE_MB: usize = 100;
const VIDEO_FILE_MB: usize = 200;

/// Where an episode's rows are.
struct Placement {
    task: usize,
    file: usize,
    from: usize,
    len: usize,
}

pub struct Dataset {
    root: PathBuf,
    manifest: Manifest,
    /// The data file being filled, whose number is `full_files`.
    data: Option<ArrowWriter<File>>,
    full_files: usize,
    frames: usize,
    episodes: Vec<Placement>,
    tasks: Vec<String>,
    vector_stats: Vec<VectorStats>,
    image_stats: Vec<ImageStats>,
}

impl Dataset {
    pub fn new(root: &Path, manifest: &Manifest) -> Self {
        Self {
            root: root.into(),
            manifest: manifest.clone(),
            data: None,
            full_files: 0,
            frames: 0,
            episodes: Vec::new(),
            tasks: Vec::new(),
            vector_stats: features::vectors(manifest).iter().map(|vector| VectorStats::new(vector.len)).collect(),
            image_stats: manifest.cameras.iter().map(|_| ImageStats::new()).collect(),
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
        for (stats, images) in self.image_stats.iter_mut().zip(&take.samples) {
            images.iter().for_each(|image| stats.add(image));
        }
        for row in take.episodes.iter().flatten() {
            self.vector_stats.iter_mut().zip(&row.vectors).for_each(|(stats, vector)| stats.add(vector));
        }
        take.episodes.iter().try_for_each(|rows| self.add_episode(rows, task))
    }

    /// `meta/info.json` comes last: nothing opens as a dataset without it.
    pub fn finish(mut self) -> Result<(), Cause> {
        self.data.take().map_or(Ok(()), close)?;
        self.write_episodes()?;
        self.write_tasks()?;
        let vectors = features::vectors(&self.manifest).into_iter().map(|vector| vector.key);
        let stats: Map<_, _> = vectors
            .zip(self.vector_stats.iter().map(VectorStats::to_json))
            .chain(features::image_keys(&self.manifest).zip(self.image_stats.iter().map(ImageStats::to_json)))
            .collect();
        self.write_meta("stats.json", &format!("{:#}\n", Value::from(stats)))?;
        self.write_meta(Manifest::FILE, &self.manifest.to_json())?;
        let info = json!({
            "codebase_version": "v3.0",
            "robot_type": "xarm6_leap",
            "fps": self.manifest.rate_hz,
            "total_episodes": self.episodes.len(),
            "total_frames": self.frames,
            "total_tasks": self.tasks.len(),
            "chunks_size": FILES_PER_FOLDER,
            "data_files_size_in_mb": DATA_FILE_MB,
            "video_files_size_in_mb": VIDEO_FILE_MB,
            "splits": { "train": format!("0:{}", self.episodes.len()) },
            "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
            "video_path": null,
            "features": features::describe(&self.manifest),
        });
        self.write_meta("info.json", &format!("{info:#}\n"))
    }

    fn add_episode(&mut self, rows: &[Row], task: usize) -> Result<(), Cause> {
        let batch = self.batch(rows, task)?;
        let file = self.full_files;
        let mut data = match self.data.take() {
            Some(data) => data,
            None => {
                let (folder, file) = (file / FILES_PER_FOLDER, file % FILES_PER_FOLDER);
                self.create_table(&format!("data/chunk-{folder:03}/file-{file:03}.parquet"), &batch)?
            }
        };
        data.write(&batch)?;
        // A row group for each episode, as LeRobot writes them.
        data.flush()?;
        if data.bytes_written() < DATA_FILE_MB << 20 {
            self.data = Some(data);
        } else {
            close(data)?;
            self.full_files += 1;
        }
        self.episodes.push(Placement { task, file, from: self.frames, len: rows.len() });
        self.frames += rows.len();
        Ok(())
    }

    fn batch(&self, rows: &[Row], task: usize) -> Result<RecordBatch, Cause> {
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
        let frames = 0..rows.len();
        let seconds = frames.clone().map(|frame| (frame as f64 / f64::from(self.manifest.rate_hz)) as f32);
        columns.extend([
            Arc::new(Float32Array::from_iter_values(seconds)),
            integers(frames.clone()),
            integers(frames.clone().map(|_| self.episodes.len())),
            integers(frames.clone().map(|frame| self.frames + frame)),
            integers(frames.map(|_| task)),
        ]);
        table(features::describe(&self.manifest).keys().map(String::as_str).zip(columns))
    }

    fn write_episodes(&self) -> Result<(), Cause> {
        let mut tasks = ListBuilder::new(StringBuilder::new());
        self.episodes.iter().for_each(|episode| tasks.append_value([Some(&self.tasks[episode.task])]));
        let column = |value: fn(&Placement) -> usize| integers(self.episodes.iter().map(value));
        let batch = table([
            ("episode_index", integers(0..self.episodes.len())),
            ("tasks", Arc::new(tasks.finish())),
            ("length", column(|episode| episode.len)),
            ("data/chunk_index", column(|episode| episode.file / FILES_PER_FOLDER)),
            ("data/file_index", column(|episode| episode.file % FILES_PER_FOLDER)),
            ("dataset_from_index", column(|episode| episode.from)),
            ("dataset_to_index", column(|episode| episode.from + episode.len)),
            ("meta/episodes/chunk_index", column(|_| 0)),
            ("meta/episodes/file_index", column(|_| 0)),
        ])?;
        let mut writer = self.create_table("meta/episodes/chunk-000/file-000.parquet", &batch)?;
        writer.write(&batch)?;
        close(writer)
    }

    fn write_tasks(&self) -> Result<(), Cause> {
        let texts = Arc::new(StringArray::from_iter_values(&self.tasks));
        let batch = table([("task_index", integers(0..self.tasks.len())), ("task", texts)])?;
        // LeRobot takes the text from the pandas index. Without this, each task would silently become its number.
        let column = |name, pandas, numpy| json!({ "name": name, "field_name": name, "pandas_type": pandas, "numpy_type": numpy, "metadata": null });
        let columns = [column("task_index", "int64", "int64"), column("task", "unicode", "object")];
        let pandas = json!({ "index_columns": ["task"], "column_indexes": [], "columns": columns }).to_string();
        let schema = batch.schema().as_ref().clone().with_metadata([("pandas".to_owned(), pandas)]);
        let batch = batch.with_schema(schema.into())?;
        let mut writer = self.create_table("meta/tasks.parquet", &batch)?;
        writer.write(&batch)?;
        close(writer)
    }

    fn create_table(&self, name: &str, like: &RecordBatch) -> Result<ArrowWriter<File>, Cause> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::Chunk);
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

fn integers(values: impl Iterator<Item = usize>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values.map(|value| value as i64)))
}

fn close(writer: ArrowWriter<File>) -> Result<(), Cause> {
    Ok(writer.into_inner()?.sync_all()?)
}
