"""The script of the detector's process. It runs in detectron2's Python, so it cannot import topicap.

Its one argument is a JSON object of options. It reads messages from standard input and answers each on
standard output. The first message holds the weights. Each later one holds an image, and is answered with all
of that image's proposals.
"""

import io
import json
import os
import sys
from collections.abc import Collection
from typing import IO, Any

import numpy as np

Message = dict[str, np.ndarray]
ANCHORS = "proposal_generator.anchor_generator.cell_anchors.0"
# Checkpoints may also hold the attribute head, the pixel statistics and batch norm's step counters.
UNUSED = ("cls_embedding", "fc_attr", "attr_score", "pixel_mean", "pixel_std", "num_batches_tracked")


def send(pipe: IO[bytes], message: Message) -> None:
    """Write a message as an .npz archive, preceded by its length."""
    packed = io.BytesIO()
    np.savez(packed, **message)  # type: ignore[arg-type]
    pipe.write(packed.tell().to_bytes(8, "big"))
    pipe.write(packed.getbuffer())
    pipe.flush()


def receive(pipe: IO[bytes]) -> Message:
    """Return the next message, or an empty one if the other process has ended."""
    size = int.from_bytes(pipe.read(8), "big")
    packed = pipe.read(size)
    if not size or len(packed) < size:
        return {}
    return dict(np.load(io.BytesIO(packed)))


def build(options: dict[str, Any]) -> Any:
    """Return a Faster R-CNN on ResNet-101 with res5 as its head: the model zoo's, or Anderson's Caffe one."""
    import torch
    from detectron2 import model_zoo
    from detectron2.modeling import build_model
    from detectron2.utils.file_io import PathManager

    PathManager.set_logging(False)  # Its telemetry prints a traceback.
    config = model_zoo.get_config("COCO-Detection/faster_rcnn_R_101_C4_3x.yaml")
    model = config.MODEL
    model.DEVICE = "cpu"
    model.RPN.POST_NMS_TOPK_TEST = options["proposals"]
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
    if from_caffe:
        # Caffe's pooling and strides change no tensor's shape. Without them a checkpoint would still load,
        # and would give wrong features.
        stem, res5 = network.backbone.stem, network.roi_heads.res5
        stem.forward = lambda x: torch.nn.functional.max_pool2d(stem.conv1(x).relu(), 3, 2, ceil_mode=True)
        res5[0].conv1.stride = res5[0].shortcut.stride = (1, 1)
        for block in res5:
            block.conv2.padding = block.conv2.dilation = (2, 2)
    if options["untrained"]:
        # Unless the residual branches are scaled down, random activations overflow and no box is proposed.
        for name, values in network.state_dict().items():
            if name.endswith("conv3.norm.weight"):
                values.fill_(0.1)
    return network


def full_name(name: str, known: Collection[str]) -> str:
    """Return the network's name for a checkpoint's tensor.

    As in detectron2's own loader, a checkpoint may leave out a prefix: `stem.conv1.weight` stands for
    `backbone.stem.conv1.weight`. A name that matches no tensor, or several, is returned unchanged.
    """
    if name in known:
        return name
    matches = [candidate for candidate in known if candidate.endswith(f".{name}")]
    return matches[0] if len(matches) == 1 else name


def load(network: Any, weights: Message, load_anchors: bool) -> list[str]:
    """Load the weights, and return the names of any tensors that are missing, unknown or of the wrong shape.

    If there are any, nothing is loaded.
    """
    import torch

    # detectron2 now leaves the anchors out of its state dict, but the converted Caffe checkpoints hold
    # theirs. The proposal head's channels are only meaningful with those anchors, in their order.
    anchors = network.get_buffer(ANCHORS)
    targets = dict(network.state_dict()) | {ANCHORS: anchors}
    given = {
        full_name(name, targets): values
        for name, values in weights.items()
        if not any(part in name for part in UNUSED)
    }
    if not load_anchors or ANCHORS not in given:
        given[ANCHORS] = anchors.numpy()
    mismatched = given.keys() ^ targets.keys()
    mismatched |= {name for name in given.keys() & targets.keys() if given[name].shape != targets[name].shape}
    if not mismatched:
        for name, values in given.items():
            targets[name].copy_(torch.from_numpy(values))
    return sorted(mismatched)


def propose(network: Any, pixels: np.ndarray, min_side: float) -> Message:
    """Return an image's proposals: `boxes` [N, 4], `features` [N, 2048] and class `scores` [N, C].

    `pixels` is RGB, of shape [height, width, 3]. Boxes with a side of at most `min_side` are dropped.
    """
    import torch

    network.proposal_generator.min_box_size = min_side
    with torch.inference_mode():
        bgr = torch.from_numpy(pixels).flip(2).permute(2, 0, 1)
        images = network.preprocess_image([{"image": bgr}])
        maps = network.backbone(images.tensor)
        boxes = network.proposal_generator(images, maps)[0][0].proposal_boxes
        heads = network.roi_heads
        features = heads.res5(heads.pooler([maps["res4"]], [boxes])).mean((2, 3))
        scores = heads.box_predictor.cls_score(features).softmax(1)[:, :-1]  # The last class is background.
    proposals = {"boxes": boxes.tensor, "features": features, "scores": scores}
    return {name: values.cpu().numpy() for name, values in proposals.items()}


def run_kernels(device: str) -> None:
    """Import detectron2, and run each kind of kernel that the detector needs once on this device."""
    import detectron2.model_zoo  # noqa: F401
    import torch
    from torchvision import ops

    maps = torch.nn.Conv2d(3, 4, 3).to(device)(torch.rand(1, 3, 16, 16, device=device))
    boxes = torch.tensor([[0.0, 0.0, 8.0, 8.0], [1.0, 1.0, 8.0, 8.0]], device=device)
    kept = boxes[ops.nms(boxes, torch.tensor([0.9, 0.8], device=device), 0.5)]
    pooled = (ops.roi_pool(maps, [kept], 2) + ops.roi_align(maps, [kept], 2)).flatten(1)
    (pooled @ pooled.T).item()


def main() -> None:
    options = json.loads(sys.argv[1])
    if "test" in options:
        try:
            run_kernels(options["test"])
        except Exception as error:  # CUDA's errors go on for lines, and only the first gives the cause.
            sys.exit(f"{type(error).__name__}: {error}".splitlines()[0])
        return

    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints goes to standard error, and not into the answers.
    import torch

    torch.set_num_threads(options["threads"])
    torch.backends.cudnn.allow_tf32 = False
    network, weights = build(options), receive(requests)
    if "send_random_weights" in weights:
        send(answers, {name: values.numpy() for name, values in network.state_dict().items()})
        return
    mismatched = load(network, weights, options["load_anchors"])
    del weights
    on_gpu = options["cuda"] and torch.cuda.is_available()
    send(answers, {"mismatched": np.array(mismatched, str), "on_gpu": np.array(on_gpu)})
    network.to("cuda" if on_gpu else "cpu")
    while image := receive(requests):
        send(answers, propose(network, image["pixels"], float(image["min_side"])))


if __name__ == "__main__":
    main()
