"""`siglip_score`: how well a caption fits its image, judged by SigLIP 2 and without references.

It follows CLIPScore (Hessel et al., 2021), which is the cosine between the embeddings of the image and of the
caption. Unlike CLIPScore, it keeps negative cosines, because SigLIP puts unrelated pairs near zero and
clipping would make many of them equal. It also adds no English prompt, since the model is multilingual.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from topicap.io.base_model import locate
from topicap.io.progress import progress_bar
from topicap.metrics.metric import Metric

if TYPE_CHECKING:
    from torch import Tensor

MODEL = {"name": "google/siglip2-base-patch16-224", "revision": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"}
TEXT_TOKENS = 64  # SigLIP was trained on lower-case text, padded or truncated to this length
BATCH_SIZE = 16
MEMORY_MB = 2048


class SiglipScore(Metric):
    name, scale = "siglip_score", 100.0
    needs_references, needs_images = False, True

    def __init__(self) -> None:
        self._truncated = 0

    def score(self, captions: list[str], references: list[list[str]]) -> list[float]:
        """Return the cosine between each caption and its image. Repeated ones are embedded only once."""
        # These imports are slow, and planning a workflow must not wait for them.
        import torch
        from transformers import AutoModel

        from topicap.runtime.devices import use_threads

        use_threads(self.threads)
        folder = locate(MODEL)
        model = AutoModel.from_pretrained(folder, dtype=torch.float32).eval()
        with torch.inference_mode():
            images = self._embed_images(model, folder, list(dict.fromkeys(self.images)))
            texts = self._embed_texts(model, folder, list(dict.fromkeys(captions)))
            return [
                float(torch.cosine_similarity(images[file], texts[caption], dim=0))
                for file, caption in zip(self.images, captions, strict=True)
            ]

    def notes(self) -> list[str]:
        if not self._truncated:
            return []
        return [f"captions of which siglip_score read only the first {TEXT_TOKENS} tokens: {self._truncated}"]

    def _embed_images(self, model: Any, folder: Path, files: list[Path]) -> dict[Path, "Tensor"]:
        import torch
        from transformers import AutoImageProcessor

        from topicap.data.images import open_image

        processor = AutoImageProcessor.from_pretrained(folder)
        embeddings: list[Tensor] = []
        with progress_bar("siglip_score: images", len(files), "image", quiet_for=2) as bar:
            for start in range(0, len(files), BATCH_SIZE):
                batch = files[start : start + BATCH_SIZE]
                # Each photograph is resized as soon as it is opened, so only one is ever held at full size.
                pixels = [processor(open_image(file), return_tensors="pt").pixel_values[0] for file in batch]
                embeddings += model.vision_model(pixel_values=torch.stack(pixels)).pooler_output
                bar.update(len(batch))
        return dict(zip(files, embeddings, strict=True))

    def _embed_texts(self, model: Any, folder: Path, captions: list[str]) -> dict[str, "Tensor"]:
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(folder)
        texts = [" ".join(caption.lower().split()) for caption in captions]
        self._truncated = sum(len(tokens) > TEXT_TOKENS for tokens in tokenizer(texts).input_ids)
        tokens = tokenizer(
            texts, padding="max_length", truncation=True, max_length=TEXT_TOKENS, return_tensors="pt"
        ).input_ids
        embeddings: list[Tensor] = []
        with progress_bar("siglip_score: captions", len(texts), "caption", quiet_for=2) as bar:
            for batch in tokens.split(BATCH_SIZE):
                embeddings += model.text_model(input_ids=batch).pooler_output
                bar.update(len(batch))
        return dict(zip(captions, embeddings, strict=True))
