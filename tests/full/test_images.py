"""Decoding and preprocessing against Pillow and transformers, on a wide range of files."""

import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import skimage
from PIL import Image

from harness import BINARY

sys.path.append(str(Path(__file__).parents[2] / "scripts/fixtures"))
from image_files import by_pillow, samples, save  # noqa: E402
from images import PROCESSORS, case, edge, input_image, write_files, write_processors  # noqa: E402

PHOTOGRAPHS = Path(skimage.__file__).parent / "data"
PAN = {"do_pan_and_scan": True, "size": {"height": 896, "width": 896}}
CLIP = {"size": {"shortest_edge": 336}, "crop_size": 336}
REAL_SETTINGS = {
    "smolvlm": case(
        "SmolVLM", "SmolVLMImageProcessor", {"size": edge(2048), "max_image_size": edge(512)}
    ),
    "qwen": case("Qwen2_5_VL", "Qwen2VLImageProcessor", {}),
    "gemma3": case("Gemma3", "Gemma3ImageProcessor", PAN),
    "gemma4": case("Gemma4", "Gemma4ImageProcessor", {}),
    "llava": case("Llava", "LlavaImageProcessor", CLIP | {"do_pad": True}, {"patch_size": 14}),
    "pixtral": case("Pixtral", "PixtralImageProcessor", {}),
    "phi3v": case("Phi3V", "Phi3VImageProcessor", {"num_crops": 16}),
}


def check(folder, tests):
    command = [BINARY.parent / "tests/image_test", f"--gtest_filter={tests}"]
    environment = os.environ | {"PLAIT_IMAGE_CASES": str(folder)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "[  PASSED  ] 1 test" in done.stdout, done.stdout[:6000]


def check_processors(folder, cases, inputs):
    write_files(folder, inputs)
    write_processors(folder, cases, inputs)
    check(folder, "Processor.GivesTransformersPromptAndBytes")


@pytest.fixture(scope="module")
def photograph():
    """12 megapixels, with a sensor's noise."""
    image = Image.open(PHOTOGRAPHS / "astronaut.png").resize((4032, 3024))
    noise = np.random.default_rng(0).integers(0, 8, (3024, 4032, 3), np.uint8)
    return Image.fromarray(np.minimum(np.array(image), 248) + noise)


@pytest.mark.parametrize("size", [(1, 1), (2, 37), (37, 2), (130, 67)])
def test_every_kind_of_file_gives_pillows_pixels(size, tmp_path):
    level, alpha = np.indices((256, 256), np.uint8)
    every_blend = Image.fromarray(np.dstack([level, level, level, alpha]))
    files = {"blends.png": save(every_blend, "PNG")}
    for pattern in ("*.png", "*.jpg", "*.gif") if size == (1, 1) else ():
        files |= {f"real-{path.name}": path.read_bytes() for path in PHOTOGRAPHS.glob(pattern)}
    write_files(tmp_path, [*samples(*size), *by_pillow(files)])
    check(tmp_path, "Decode.GivesPillowsPixels")


def test_lossless_webps_of_real_images_are_counted_and_decoded(tmp_path):
    files = {}
    for name in ("astronaut.png", "page.png", "logo.png"):
        image = Image.open(PHOTOGRAPHS / name).convert("RGBA")
        for colors in (2, 4, 16, 200, 0):
            reduced = image.quantize(colors) if colors else image
            files[f"{name}-{colors}"] = save(reduced, "WEBP", lossless=True)
        image.putalpha(image.getchannel("G"))
        files[f"{name}-alpha"] = save(image, "WEBP")
    write_files(tmp_path, [*samples(3, 3), *by_pillow(files)])
    check(tmp_path, "Decode.GivesPillowsPixels")


def test_small_processors_match_on_any_shape_and_orientation(tmp_path):
    sides = random.Random(0)
    shapes = [(round(2 ** sides.uniform(0, 9)), round(2 ** sides.uniform(0, 9))) for _ in range(32)]
    shapes += [(2000, 3), (64, 64), (96, 32), (42, 70)]
    inputs = [input_image(*shape, 1 + index % 8) for index, shape in enumerate(shapes)]
    check_processors(tmp_path, PROCESSORS, inputs)


def test_real_processors_match_on_a_phones_photograph(photograph, tmp_path):
    file = save(photograph, "JPEG", orientation=6, quality=92)
    check_processors(tmp_path, REAL_SETTINGS, list(by_pillow({"phone.jpg": file})))


FILES = {
    "jpeg": ("JPEG", {"quality": 92}),
    "sideways-jpeg": ("JPEG", {"quality": 92, "orientation": 6}),
    "progressive-jpeg": ("JPEG", {"quality": 92, "progressive": True}),
    "png": ("PNG", {"compress_level": 1}),
    "lossy-webp": ("WEBP", {"method": 0}),
    "lossless-webp": ("WEBP", {"lossless": True, "method": 0, "quality": 0}),
}


@pytest.mark.parametrize("name", FILES)
def test_memory_stays_within_the_plan(name, photograph, tmp_path):
    kind, options = FILES[name]
    (tmp_path / name).write_bytes(save(photograph, kind, **options))
    output = subprocess.check_output(
        [BINARY.parent / "tests/image_cost", tmp_path / name], text=True
    )
    print(name, output)
    planned, grown = map(int, output.split()[2:])
    code = 2**20  # The libraries' own pages become resident too.
    assert planned / 2 < grown < planned + code
