//! Multi-head attention with its four linear layers. Sequences are `[1, 1, rows, channels]`.

use candle_core::Tensor;
use rgbs_kernels::{Conv, Engine, Extras};

use crate::Result;
use crate::layers::{Builder, Layer};

pub struct Attention<L> {
    query: L,
    key: L,
    value: L,
    out: L,
    heads: usize,
}

impl<L> Attention<L> {
    pub fn build(builder: &mut impl Builder<Layer = L>, layers: [Layer; 4], heads: usize) -> Result<Self> {
        let [query, key, value, out] = layers.map(|layer| builder.layer(layer));
        Ok(Self { query: query?, key: key?, value: value?, out: out?, heads })
    }
}

impl Attention<Conv> {
    pub fn forward(
        &self,
        engine: &Engine,
        queries: &Tensor,
        keys: &Tensor,
        values: &Tensor,
        residual: Option<&Tensor>,
    ) -> candle_core::Result<Tensor> {
        let (queries, keys) = (self.query.forward(queries)?, self.key.forward(keys)?);
        let mixed = engine.attention(&queries, &keys, &self.value.forward(values)?, self.heads)?;
        self.out.forward_with(&mixed, Extras { residual, film: None })
    }
}
