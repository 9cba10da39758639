//! Conversion and comparison.
