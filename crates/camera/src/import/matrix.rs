//! Files that hold one matrix and nothing else.

use super::{Result, number, problem, refuse};

pub const NPY_MAGIC: &[u8] = b"\x93NUMPY";

/// Row by row, with the words that stood before it. The matrix is 3x3, 3x4 or 4x4.
pub struct Matrix {
    pub label: String,
    pub numbers: Vec<f64>,
}

/// As `numpy.savetxt` writes it, as a spreadsheet saves that, or as NumPy and PyTorch print it.
pub fn text(text: &str) -> Result<Matrix> {
    let (mut label, mut rows, mut depth) = (String::new(), Vec::new(), 0);
    let call = text.contains("([");
    for (index, line) in text.lines().enumerate() {
        let line = line.split('#').next().unwrap_or_default().trim();
        // Where spaces or semicolons part the numbers, a spreadsheet's commas are decimal.
        let parted = line.trim_end_matches(';').contains([';', ' ', '\t']);
        let decimal = parted && !line.contains(['.', '[', ']']) && !line.contains(", ") && !line.contains(",\t");
        let line = &if decimal { line.replace(',', ".") } else { line.into() };
        // A name may stand on a line of its own, and `tensor(` or the like before the first bracket.
        let before = line.split('[').next().unwrap_or_default();
        let name =
            before.starts_with(char::is_alphabetic) && words(before).filter(|w| number(w, "").is_ok()).count() < 2;
        let named = name && rows.is_empty() && (label.is_empty() || line.contains("(["));
        let start = if named { before.len() } else { 0 };
        if call && depth == 0 && !rows.is_empty() && !line.contains('[') {
            // The rest of the call, such as `dtype=float32)`.
            continue;
        }
        depth += line.matches('[').count() as isize - line.matches(']').count() as isize;
        let end = line.rfind(']').filter(|end| *end >= start).unwrap_or(line.len());
        label += &line[..start];
        for row in line[start..end].split(']') {
            let place = format!("line {}", index + 1);
            let row = words(row).map(|word| number(word, &place)).collect::<Result<Vec<_>>>()?;
            rows.extend((!row.is_empty()).then_some(row));
        }
    }
    let columns = rows.first().map_or(0, Vec::len);
    if let Some(odd) = rows.iter().position(|row| row.len() != columns) {
        let (row, found) = (odd + 1, rows[odd].len());
        return refuse!("row {row} has {found} numbers and row 1 has {columns}, expected rows of one length");
    }
    check_shape(&[rows.len() as u64, columns as u64])?;
    Ok(Matrix { label, numbers: rows.concat() })
}

fn words(row: &str) -> impl Iterator<Item = &str> {
    row.split(|c: char| c.is_whitespace() || "[,;\"".contains(c)).filter(|word| !word.is_empty())
}

pub fn npy(bytes: &[u8]) -> Result<Matrix> {
    let damaged = |error| problem!("it is not a readable .npy file: {error}");
    // A matrix of numbers has a version 1 header with one pair of braces and one of parentheses. The library would
    // spend gigabytes or hours on some others.
    let header = bytes.get(10..).unwrap_or_default().split(|byte| *byte == b'\n').next().unwrap_or_default();
    let length = (header.len() as u16).wrapping_add(1).to_le_bytes();
    let brackets = header.iter().filter(|byte| b"{([".contains(byte)).count();
    if bytes.get(6..10) != Some(&[1, 0, length[0], length[1]]) || header.len() > 256 || brackets != 2 {
        return refuse!("its .npy header is not that of a plain matrix; save it again with `numpy.save`");
    }
    let file = npyz::NpyFile::new(bytes).map_err(damaged)?;
    let shape: Vec<u64> = file.shape().iter().copied().filter(|side| *side != 1).collect();
    check_shape(&shape)?;
    let (by_column, kind) = (file.order() == npyz::Order::Fortran, file.dtype().descr());
    let numbers: Vec<f64> = match kind.trim_matches(['\'', '<', '>']) {
        "f8" => file.into_vec().map_err(damaged)?,
        "f4" => file.into_vec::<f32>().map_err(damaged)?.into_iter().map(f64::from).collect(),
        "i8" => file.into_vec::<i64>().map_err(damaged)?.into_iter().map(|whole| whole as f64).collect(),
        _ => return refuse!("its numbers are of type {kind}, expected float32 or float64"),
    };
    if let Some(bad) = numbers.iter().find(|number| !number.is_finite()) {
        return refuse!("it holds {bad}, expected finite numbers");
    }
    let numbers = match shape[..] {
        [rows, columns] if by_column => {
            (0..rows * columns).map(|i| numbers[(i % columns * rows + i / columns) as usize]).collect()
        }
        _ => numbers,
    };
    Ok(Matrix { label: String::new(), numbers })
}

fn check_shape(shape: &[u64]) -> Result<()> {
    match shape {
        [3, 3 | 4] | [4, 4] | [9 | 12 | 16] | [1, 9 | 12 | 16] | [9 | 12 | 16, 1] => Ok(()),
        [] | [0, 0] => refuse!("it holds no matrix, expected a 3x3 camera matrix or a 4x4 pose"),
        _ => {
            let shape = shape.iter().map(u64::to_string).collect::<Vec<_>>().join("x");
            refuse!("its matrix is {shape}, expected a 3x3 camera matrix or a 4x4 pose")
        }
    }
}
