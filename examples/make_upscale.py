"""Writes upscale.onnx and picture.png beside this file. Needs numpy, onnx and pillow."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image, ImageDraw

SCALE = 4
WIDTH, HEIGHT = 160, 120


def upscale_model() -> onnx.ModelProto:
    """Bilinear enlargement of an RGB picture of any size."""
    scales = numpy_helper.from_array(np.array([1, SCALE, SCALE, 1], np.float32), "scales")
    resize = helper.make_node(
        "Resize",
        ["picture", "", "scales"],
        ["upscaled"],
        name="enlarge",
        mode="linear",
        coordinate_transformation_mode="half_pixel",
    )
    picture = helper.make_tensor_value_info("picture", TensorProto.UINT8, [1, "height", "width", 3])
    upscaled = helper.make_tensor_value_info("upscaled", TensorProto.UINT8, [1, None, None, 3])
    graph = helper.make_graph([resize], "upscale", [picture], [upscaled], [scales])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def sunset() -> Image.Image:
    """Gradients, curves and thin lines, which all show how a resize treats them."""
    depth = np.linspace(0, 1, HEIGHT)[:, None, None]
    sky = (1 - depth) * np.array([30, 45, 120]) + depth * np.array([255, 170, 80])
    image = Image.fromarray(np.repeat(sky, WIDTH, axis=1).astype(np.uint8))
    draw = ImageDraw.Draw(image)
    draw.ellipse((92, 42, 128, 78), fill=(255, 228, 150))
    draw.polygon([(0, 90), (0, 70), (34, 38), (58, 66), (76, 54), (112, 90)], fill=(72, 56, 104))
    draw.polygon([(84, 90), (138, 62), (159, 76), (159, 90)], fill=(52, 42, 84))
    draw.rectangle((0, 90, WIDTH, HEIGHT), fill=(28, 62, 108))
    for row in range(93, HEIGHT, 4):
        reach = (HEIGHT - row) * 2 // 3
        draw.line((110 - reach, row, 110 + reach, row), fill=(255, 206, 130))
    draw.polygon([(30, 106), (58, 106), (53, 111), (35, 111)], fill=(150, 52, 44))
    draw.polygon([(44, 80), (44, 104), (57, 104)], fill=(245, 242, 235))
    draw.polygon([(42, 87), (42, 104), (33, 104)], fill=(220, 216, 210))
    return image


if __name__ == "__main__":
    folder = Path(__file__).parent
    model = upscale_model()
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, folder / "upscale.onnx")
    sunset().save(folder / "picture.png", optimize=True)
