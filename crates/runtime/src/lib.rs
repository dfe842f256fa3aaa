//! Images and containers behind one trait. Knows no API.
