"""One simulated scene, written in each of the forms in which users receive images."""

import shutil
import tarfile

import numpy as np
import rasterio
import rasterio.shutil

from tests.helpers import write_raster

SIDE = 96
ROWS, COLS = np.indices((SIDE, SIDE))
#: Crops in the west, bare soil in the east.
CROPS = COLS < 48
REFLECTANCE = {
    "blue": np.where(CROPS, 0.03, 0.10),
    "green": np.where(CROPS, 0.06, 0.13),
    "red": np.where(CROPS, 0.05, 0.16),
    "nir": np.where(CROPS, 0.35, 0.22),
    "swir16": np.where(CROPS, 0.18, 0.30),
}
CLOUD = ROWS < 12
OUTSIDE = ROWS >= 84
#: Clouds are grown by 40 m.
SEEN = (ROWS >= 16) & ~OUTSIDE
MSI = {"blue": 2, "green": 3, "red": 4, "nir": 8, "swir16": 11}
OLI = {"blue": 2, "green": 3, "red": 4, "nir": 5, "swir16": 6}
TM = {"blue": 1, "green": 2, "red": 3, "nir": 4, "swir16": 5}
SCL = np.select([OUTSIDE, CLOUD], [0, 9], 4).astype(np.uint8)
QA = np.select([OUTSIDE, CLOUD], [1, 22280], 21824).astype(np.uint16)


def counts(band, scale=1e-4, offset=0.0, fill=0, dtype=np.uint16):
    values = (np.where(CLOUD, 0.6, REFLECTANCE[band]) - offset) / scale
    return np.where(OUTSIDE, fill, values.round() if scale < 1 else values).astype(dtype)


def _band_file(path, values, metres=10):
    step = metres // 10
    tiff = write_raster(path.with_suffix(".tif"), values[::step, ::step], size=metres)
    if path.suffix == ".jp2":
        rasterio.shutil.copy(tiff, path, driver="JP2OpenJPEG", reversible=True, quality=100)
    if path != tiff:
        tiff.unlink() if path.exists() else tiff.rename(path)


def safe(folder, baseline="0510", name=None):
    root = folder / (name or f"S2A_MSIL2A_20240617T103031_N{baseline}_R108_T31TFK_20240617T170000.SAFE")
    offset = -0.1 if baseline >= "0400" else 0.0
    granule = root / "GRANULE/L2A_T31TFK_A046900_20240617T103500"
    start = "T31TFK_20240617T103031"
    for band, number in MSI.items():
        for metres in (20,) if band == "swir16" else (10, 20):
            path = granule / f"IMG_DATA/R{metres}m/{start}_B{number:02}_{metres}m.jp2"
            # The coarser copy differs, so that reading it would show.
            _band_file(path, counts(band, offset=offset) + np.uint16(500 * (metres == 20 and band != "swir16")), metres)
    _band_file(granule / f"IMG_DATA/R20m/{start}_SCL_20m.jp2", SCL, 20)
    _band_file(granule / f"IMG_DATA/R10m/{start}_AOT_10m.jp2", QA)
    _band_file(granule / "QI_DATA/MSK_CLDPRB_20m.jp2", SCL, 20)
    offsets = "".join(f'<BOA_ADD_OFFSET band_id="{number}">-1000</BOA_ADD_OFFSET>' for number in range(13))
    (root / "MTD_MSIL2A.xml").write_text(
        f'<n1:Level-2A_User_Product xmlns:n1="urn:psd"><PROCESSING_BASELINE>{baseline[:2]}.{baseline[2:]}'
        '</PROCESSING_BASELINE><BOA_QUANTIFICATION_VALUE unit="none">10000</BOA_QUANTIFICATION_VALUE>'
        f"{offsets if offset else ''}</n1:Level-2A_User_Product>"
    )
    return root


def zipped(root):
    archive = shutil.make_archive(root.parent / root.name, "zip", root.parent, root.name)
    shutil.rmtree(root)
    return root.parent / archive


def landsat(folder, satellite="LC08"):
    name = f"{satellite}_L2SP_196029_20240617_20240706_02_T1"
    for band, number in (OLI if satellite == "LC08" else TM).items():
        _band_file(folder / name / f"{name}_SR_B{number}.TIF", counts(band, 2.75e-5, -0.2))
    _band_file(folder / name / f"{name}_QA_PIXEL.TIF", QA)
    _band_file(folder / name / f"{name}_ST_B10.TIF", QA)
    (folder / name / f"{name}_MTL.txt").write_text("GROUP = LANDSAT_METADATA_FILE")
    return folder / name


def tarred(root, suffix=".tar"):
    path = root.with_name(root.name + suffix)
    with tarfile.open(path, "w:gz" if suffix != ".tar" else "w") as archive:
        for file in sorted(root.iterdir()):
            archive.add(file, file.name)
    shutil.rmtree(root)
    return path


def theia(folder, level="L2A"):
    name = f"SENTINEL2{'B' if level == 'L2A' else 'X'}_20240617-103857-123_{level}_T31TFK_C_V3-1"
    for band, number in MSI.items():
        values = counts(band, fill=-10_000, dtype=np.int16)
        kinds = {"FRE": values, "SRE": values + np.int16(300)} if level == "L2A" else {"FRC": values}
        for kind, own in kinds.items():
            _band_file(folder / name / f"{name}_{kind}_B{number}.tif", own, 20 if band == "swir16" else 10)
    masks = {"CLM": 3 * CLOUD, "EDG": OUTSIDE, "MG2": ~CROPS}
    for kind, values in (masks if level == "L2A" else {"FLG": np.select([OUTSIDE, CLOUD], [0, 1], 4)}).items():
        _band_file(folder / name / f"MASKS/{name}_{kind}_R1.tif", values.astype(np.uint8))
    (folder / name / f"{name}_MTD_ALL.xml").write_text(
        "<Muscate_Metadata_Document><REFLECTANCE_QUANTIFICATION_VALUE>10000</REFLECTANCE_QUANTIFICATION_VALUE>"
        "</Muscate_Metadata_Document>"
    )
    return folder / name


def band_files(folder):
    for band, number in MSI.items():
        _band_file(folder / f"june/Cap_Vert_2024-06-17_B{number:02}.tif", counts(band, 1, dtype=np.float32))
    _band_file(folder / "june/Cap_Vert_2024-06-17_SCL.tif", SCL, 20)
    return folder / "june"


def earth_engine_download(folder):
    for band, number in MSI.items():
        _band_file(folder / f"2024-06-17/download.B{number}.tif", counts(band))
    _band_file(folder / "2024-06-17/download.SCL.tif", SCL)
    return tarred(folder / "2024-06-17")


def earth_engine(folder, satellite="S2", dtype=np.uint16):
    """An export in two tiles, without a nodata value."""
    if satellite == "S2":
        bands = {f"B{number}": counts(band) for band, number in MSI.items()} | {"SCL": SCL}
    else:
        bands = {f"SR_B{number}": counts(band, 2.75e-5, -0.2) for band, number in OLI.items()} | {"QA_PIXEL": QA}
    values = np.stack(list(bands.values())).astype(dtype)
    for start, end in ((0, 64), (64, SIDE)):
        path = folder / f"drive/export_2024-06-17-0000000000-{start:010}.tif"
        write_raster(path, values[..., start:end], west=600_000 + 10 * start, names=list(bands))
    return folder / "drive"


#: Each writes the scene in a folder, and returns what a user would name.
FORMS = {
    "safe": safe,
    "safe before the offset": lambda folder: safe(folder, "0301"),
    "safe renamed": lambda folder: safe(folder, name="june"),
    "safe zipped": lambda folder: zipped(safe(folder)),
    "landsat 8": landsat,
    "landsat 7 tar": lambda folder: tarred(landsat(folder, "LE07")),
    "landsat 8 tar.gz": lambda folder: tarred(landsat(folder), ".tar.gz"),
    "theia": theia,
    "theia synthesis zipped": lambda folder: zipped(theia(folder, "L3A")),
    "one file a band": band_files,
    "earth engine download": earth_engine_download,
    "earth engine tiles": earth_engine,
    "earth engine float counts": lambda folder: earth_engine(folder, dtype=np.float32),
    "earth engine landsat": lambda folder: earth_engine(folder, "L8"),
}
