"""Synthetic DICOM whose every pixel tells where in the world it lies."""

import copy
import itertools

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from scipy.spatial.transform import Rotation

SECRETS = ("Doe", "Jane", "ID4711", "19700203", "20240506")
GRADIENT = np.array([7.0, 11.0, 13.0])


_SERIALS = itertools.count(10**12)


def new_uid():
    """Of one length, so that a seeded test damages the same bytes in every run."""
    return f"1.2.3.{next(_SERIALS)}"


def item(**elements):
    dataset = Dataset()
    for keyword, value in elements.items():
        setattr(dataset, keyword, value)
    return dataset


def decimals(vector):
    return [f"{value:.6f}" for value in vector]


def pixel_positions(dataset):
    """The LPS position of each pixel, by the formula of DICOM PS3.3 C.7.6.2.1.1."""
    rows, columns = np.indices((dataset.Rows, dataset.Columns))[..., None]
    cosines, spacing = np.array(dataset.ImageOrientationPatient, float), np.array(dataset.PixelSpacing, float)
    origin = np.array(dataset.ImagePositionPatient, float)
    return origin + columns * spacing[1] * cosines[:3] + rows * spacing[0] * cosines[3:]


def brightness(lps):
    return 3000 + lps @ GRADIENT


def make_slices(heights=range(0, 16, 2), tilt=0.0, seed=None, **elements):
    """Slices at `heights` along the table, which is at `tilt` degrees to their normal; `seed` turns it all."""
    turn = np.eye(3) if seed is None else Rotation.random(None, np.random.default_rng(seed)).as_matrix()
    cosines = turn @ Rotation.from_euler("x", tilt, degrees=True).as_matrix()
    shared = {
        "SOPClassUID": uid.MRImageStorage,
        "Modality": "MR",
        "ImageType": ["ORIGINAL", "PRIMARY"],
        "SpecificCharacterSet": "ISO_IR 100",
        "PatientName": "Doe^Jane^Zoë",
        "PatientID": "ID4711",
        "PatientBirthDate": "19700203",
        "StudyDate": "20240506",
        "StudyInstanceUID": "1.2.3.20240506",
        "FrameOfReferenceUID": "1.2.3.4",
        "SeriesInstanceUID": new_uid(),
        "SeriesDescription": "Jane Doe 20240506",
        "ImageOrientationPatient": decimals(cosines.T[:2].ravel()),
        "PixelSpacing": [0.8, 1.1],
        "Rows": 40,
        "Columns": 34,
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 0,
    }
    slices = []
    for number, height in enumerate(heights, 1):
        position = decimals(turn @ [-10, -20, height])
        dataset = item(**shared | elements, InstanceNumber=number, ImagePositionPatient=position)
        dataset.SOPInstanceUID = new_uid()
        dataset.file_meta = FileMetaDataset(item(TransferSyntaxUID=uid.ExplicitVRLittleEndian))
        rescale(dataset, 1, 0)
        slices.append(dataset)
    return slices


def rescale(dataset, slope, intercept):
    dataset.RescaleSlope, dataset.RescaleIntercept = slope, intercept
    dataset.PixelData = np.rint((brightness(pixel_positions(dataset)) - intercept) / slope).astype("<u2").tobytes()


def enhanced(slices):
    """The same slices as one enhanced multi-frame file."""
    first, whole = slices[0], copy.deepcopy(slices[0])
    for keyword in (
        "ImagePositionPatient",
        "ImageOrientationPatient",
        "PixelSpacing",
        "RescaleSlope",
        "RescaleIntercept",
    ):
        delattr(whole, keyword)
    whole.SOPClassUID, whole.NumberOfFrames = uid.EnhancedMRImageStorage, len(slices)
    whole.PixelData = b"".join(one.PixelData for one in slices)
    whole.SharedFunctionalGroupsSequence = [
        item(
            PlaneOrientationSequence=[item(ImageOrientationPatient=first.ImageOrientationPatient)],
            PixelMeasuresSequence=[item(PixelSpacing=first.PixelSpacing, SliceThickness=2)],
        )
    ]
    whole.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=one.ImagePositionPatient)],
            FrameContentSequence=[item(InStackPositionNumber=one.InstanceNumber)],
            PixelValueTransformationSequence=[
                item(RescaleSlope=one.RescaleSlope, RescaleIntercept=one.RescaleIntercept)
            ],
        )
        for one in slices
    ]
    return [whole]


def save(folder, slices):
    """Under names that follow no order and carry a date, as scanners' do."""
    folder.mkdir(parents=True, exist_ok=True)
    for dataset in slices:
        name = f"{int(dataset.InstanceNumber) * 7 % 11}.20240506.{dataset.SOPInstanceUID[-12:]}"
        dataset.save_as(folder / name, enforce_file_format=True)
    return folder
