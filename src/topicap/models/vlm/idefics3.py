"""The Idefics3 family, to which SmolVLM belongs: SigLIP, a connector, and Llama."""

from torch import Tensor, nn

from topicap.io.errors import InputError
from topicap.models.vlm import llama, siglip
from topicap.models.vlm.checkpoint import Checkpoint, FrozenLinear
from topicap.models.vlm.family import Family, VisionTower


class Idefics3(Family):
    """These models can split a large image into tiles. Here they always get the whole image as one tile."""

    model_type = "idefics3"
    example = "HuggingFaceTB/SmolVLM-256M-Instruct"
    end_token = "<end_of_utterance>"

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        config = checkpoint.config
        self.vision = siglip.DEFAULTS | config.get("vision_config", {})
        self.text = llama.DEFAULTS | config.get("text_config", {})
        self.image_size = self.vision["image_size"]
        self.grid_size = self.image_size // self.vision["patch_size"] // config.get("scale_factor", 2)
        self.token_width, self.image_token_id = self.text["hidden_size"], config.get("image_token_id", 128_257)

        fixed = ("model_type", "hidden_act", "attention_bias", "mlp_bias")
        unusual = {key: self.text[key] for key in fixed if self.text[key] != llama.DEFAULTS[key]}
        if self.vision["hidden_act"] != siglip.DEFAULTS["hidden_act"]:
            unusual["vision_config.hidden_act"] = self.vision["hidden_act"]
        if llama.rope_settings(self.text)["rope_type"] not in llama.ROPE_TYPES:
            unusual["rope_type"] = llama.rope_settings(self.text)["rope_type"]
        if unusual:
            settings = ", ".join(f"{key} {value}" for key, value in unusual.items())
            raise InputError(
                f"{checkpoint.base['name']} has {settings}, which topicap cannot run. "
                f"Choose a model that is built like {self.example}."
            )

    def vision_tower(self) -> VisionTower:
        encoder = siglip.Siglip(self.vision, self.checkpoint.weights("model.vision_model."))
        projection = self.checkpoint.weights("model.connector.")("modality_projection.proj.weight")
        return _ShuffledPatches(encoder, FrozenLinear(projection), self.grid_size)

    def language_model(self, lora: llama.Lora) -> tuple[llama.Llama, nn.Module]:
        language = llama.Llama(self.text, self.checkpoint.weights("model.text_model."), lora)
        is_tied = self.checkpoint.config.get("tie_word_embeddings") and "lm_head.weight" not in self.checkpoint
        output = language.embeddings if is_tied else self.checkpoint.weights()("lm_head.weight")
        return language, FrozenLinear(output)

    def prompt(self, text: str) -> str:
        image = f"<fake_token_around_image><global-img>{'<image>' * self.grid_size**2}<fake_token_around_image>"
        return self.checkpoint.chat_prompt(text).replace("<image>", image, 1)


class _ShuffledPatches(VisionTower):
    """The encoder, and the connector that joins each square of neighbouring patches into one image token."""

    def __init__(self, encoder: siglip.Siglip, projection: nn.Module, grid: int) -> None:
        super().__init__()
        self.encoder, self.projection, self.grid = encoder, projection, grid

    def forward(self, pixels: Tensor) -> Tensor:
        side = pixels.shape[2] // self.encoder.patch_size // self.grid  # of a square, in patches
        patches = self.encoder(pixels).view(len(pixels), self.grid, side, self.grid, -1)
        return self.projection(patches.transpose(2, 3).reshape(len(pixels), self.grid**2, -1))

    def use_int8(self) -> bool:
        self.encoder.use_int8()
        return True
