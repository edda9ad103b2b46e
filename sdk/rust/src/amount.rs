//! The number types that [`Context::progress`](crate::Context::progress) takes.

/// An amount of work, as any of Rust's integer or floating-point types.
///
/// `Into<f64>` would not do: `usize`, `u64` and `i64` lack it.
pub trait Amount {
    /// The nearest `f64`. Whole numbers are exact up to 2^53.
    fn into_f64(self) -> f64;
}

impl Amount for f64 {
    fn into_f64(self) -> f64 {
        self
    }
}

macro_rules! amount_by_cast {
    ($($number:ty),*) => {$(
        impl Amount for $number {
            fn into_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

amount_by_cast!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f32);
