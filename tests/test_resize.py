import numpy as np
import pytest
from PIL import Image

from bench.arrays import check, resize_slack
from bench.models import operators
from bench.models.inputs import noise
from bench.models.store import ROOT
from bench.peers import ort
from bench.workloads import RESIZES
from support import assert_agrees, saved

UPSCALE = ROOT / "examples/upscale.onnx"

SIZES = {
    **RESIZES,
    "quarter": ((1, 520, 252, 3), (1, 130, 63, 3)),
    "taller_and_narrower": ((2, 37, 53, 4), (2, 101, 17, 4)),
    "one_pixel": ((1, 1, 1, 1), (1, 7, 5, 1)),
}


@pytest.mark.quick
@pytest.mark.parametrize(("source", "target"), SIZES.values(), ids=SIZES)
def test_resize_is_exact_at_powers_of_two_and_else_within_one(tensmith, device, tmp_path, source, target):
    model = saved(operators.resize(source, target), tmp_path)
    assert_agrees(tensmith, device, model, {"x": noise(source, np.uint8)}, slack=resize_slack(source, target))


@pytest.mark.quick
@pytest.mark.parametrize(("height", "width"), [(1, 1), (37, 53), (257, 17)])
def test_the_example_upscales_a_picture_of_any_size(tensmith, device, height, width):
    assert_agrees(tensmith, device, UPSCALE, {"picture": noise((1, height, width, 3), np.uint8)})


@pytest.mark.quick
def test_the_first_command_of_the_readme_upscales_the_picture(tensmith, tmp_path, monkeypatch):
    readme = (ROOT / "README.md").read_text().replace("\\\n", " ")
    first = next(line for line in readme.splitlines() if line.startswith("cargo run --release -- "))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)

    tensmith.call(*first.partition(" -- ")[2].partition("#")[0].split())

    picture = np.asarray(Image.open("examples/picture.png"))[None]
    check(np.asarray(Image.open("upscaled.png"))[None], ort.evaluate(UPSCALE, {"picture": picture})["upscaled"])
