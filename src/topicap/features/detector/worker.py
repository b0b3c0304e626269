"""The detector's process. Its Python has detectron2 and not topicap, so this file stands alone.

It reads messages from standard input and answers on standard output. The first builds the network; each
later one is an image, answered with all of its proposals.
"""

import io
import json
import os
import sys
from typing import IO, Any

import numpy as np

Message = dict[str, np.ndarray]
UNUSED = ("cls_embedding", "fc_attr", "attr_score", "cell_anchors", "pixel_mean", "pixel_std")


def send(pipe: IO[bytes], message: Message) -> None:
    packed = io.BytesIO()
    np.savez(packed, **message)  # type: ignore[arg-type]
    pipe.write(packed.tell().to_bytes(8, "big"))
    pipe.write(packed.getbuffer())
    pipe.flush()


def receive(pipe: IO[bytes]) -> Message:
    """Empty once the other side has gone."""
    size = int.from_bytes(pipe.read(8), "big")
    packed = pipe.read(size)
    return dict(np.load(io.BytesIO(packed))) if size and len(packed) == size else {}


def build(options: dict[str, Any]) -> Any:
    """Faster R-CNN on ResNet-101 with res5 as its head: the model zoo's, or Anderson's from Caffe."""
    import torch
    from detectron2 import model_zoo
    from detectron2.modeling import build_model
    from detectron2.utils.file_io import PathManager

    PathManager.set_logging(False)  # its telemetry prints a traceback
    config = model_zoo.get_config("COCO-Detection/faster_rcnn_R_101_C4_3x.yaml")
    model = config.MODEL
    model.DEVICE, model.RPN.POST_NMS_TOPK_TEST = "cpu", options["proposals"]
    from_caffe = options["name"] == "visual-genome"
    if from_caffe:
        model.PIXEL_MEAN = [102.9801, 115.9465, 122.7717]
        model.ANCHOR_GENERATOR.SIZES = [[64, 128, 256, 512]]
        model.RPN.CONV_DIMS = [512]
        model.ROI_HEADS.NUM_CLASSES = 1600
        model.ROI_BOX_HEAD.POOLER_TYPE = "ROIPool"
    if options["untrained"]:
        model.PIXEL_STD = [57.0] * 3
    torch.manual_seed(0)
    network = build_model(config).eval()
    if from_caffe:  # these change no weight's shape, so a checkpoint would load without them
        stem, res5 = network.backbone.stem, network.roi_heads.res5
        stem.forward = lambda x: torch.nn.functional.max_pool2d(stem.conv1(x).relu(), 3, 2, ceil_mode=True)
        res5[0].conv1.stride = res5[0].shortcut.stride = (1, 1)
        for block in res5:
            block.conv2.padding = block.conv2.dilation = (2, 2)
    if options["untrained"]:  # else activations overflow in its 33 blocks, and it proposes nothing
        for name, values in network.state_dict().items():
            if name.endswith("conv3.norm.weight"):
                values.fill_(0.1)
    return network


def load(network: Any, weights: Message) -> list[str]:
    """Load every tensor, or else none and return the names of those that do not fit."""
    import torch

    own = {name: tuple(values.shape) for name, values in network.state_dict().items()}
    given = {name: values for name, values in weights.items() if not any(part in name for part in UNUSED)}
    names = own.keys() | given.keys()
    misfits = sorted(name for name in names if name not in given or given[name].shape != own.get(name))
    if not misfits:
        network.load_state_dict({name: torch.from_numpy(values) for name, values in given.items()})
    return misfits


def propose(network: Any, pixels: np.ndarray) -> Message:
    """From RGB [height, width, 3]: boxes [N, 4], their features [N, 2048] and class scores [N, C]."""
    import torch

    with torch.inference_mode():
        images = network.preprocess_image([{"image": torch.from_numpy(pixels).flip(2).permute(2, 0, 1)}])
        maps = network.backbone(images.tensor)
        boxes = network.proposal_generator(images, maps)[0][0].proposal_boxes
        heads = network.roi_heads
        features = heads.res5(heads.pooler([maps["res4"]], [boxes])).mean((2, 3))
        scores = heads.box_predictor.cls_score(features).softmax(1)[:, :-1]  # the last is the background
    found = {"boxes": boxes.tensor, "features": features, "scores": scores}
    return {name: values.cpu().numpy() for name, values in found.items()}


def main() -> None:
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must stay out of the answers
    import torch

    options = json.loads(sys.argv[1])
    torch.set_num_threads(options["threads"])
    torch.backends.cudnn.allow_tf32 = False
    network, weights = build(options), receive(requests)
    if "none" in weights:
        send(answers, {name: values.numpy() for name, values in network.state_dict().items()})
        return
    on_gpu = options["cuda"] and torch.cuda.is_available()
    send(answers, {"misfits": np.array(load(network, weights), str), "on_gpu": np.array(on_gpu)})
    del weights
    network.to("cuda" if on_gpu else "cpu")
    while image := receive(requests):
        send(answers, propose(network, image["pixels"]))


if __name__ == "__main__":
    main()
