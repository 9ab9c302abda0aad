"""Files: images, DICOM, markups, segmentations and models."""
