"""DICOM: files to frames, frames to series, and a series to volumes."""
