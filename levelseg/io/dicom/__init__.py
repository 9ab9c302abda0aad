"""DICOM: finding series, reading them at their true positions, and DICOM SEG."""
