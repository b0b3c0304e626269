"""Writing a tuned pretrained model's adapters in the format of Hugging Face's `peft`. This needs no torch."""

from pathlib import Path

from safetensors.numpy import load_file, save_file

from topicap.io.files import set_default_permissions, write_json
from topicap.io.text import read_json

FOLDER = "adapter"
LANGUAGE_PATH = "model.text_model"  # the language model's name within the whole model, in transformers


def write_peft_adapter(model_folder: Path) -> None:
    """Add `adapter/` to the folder of a pretrained model. Any other model's folder is left as it is."""
    description = read_json(model_folder / "model.json")
    settings = description.get("model", {})
    if settings.get("decoder") != "pretrained":
        return
    weights, layers = {}, set()
    for name, weight in load_file(model_folder / "weights.safetensors").items():
        # A name is `language.<layer>.lora_A.default.weight`, or the same with `lora_B`.
        layer, matrix, _, _ = name.removeprefix("language.").rsplit(".", 3)
        layers.add(f"{LANGUAGE_PATH}.{layer}")
        weights[f"base_model.model.{LANGUAGE_PATH}.{layer}.{matrix}.weight"] = weight
    base = description["sizes"]["base"]
    config = {
        "peft_type": "LORA",
        "base_model_name_or_path": base["name"],
        "revision": None if base["name"].startswith("./") else base["revision"],
        "r": settings["rank"],
        "lora_alpha": 2 * settings["rank"],
        "lora_dropout": settings["dropout"],
        "target_modules": sorted(layers),  # whole names, as the vision encoder has layers called `q_proj` too
        "inference_mode": True,
    }
    if not settings.get("adapt_prompt", True):  # Activated LoRA, which starts at the prompt's last token
        config |= {"task_type": "CAUSAL_LM", "alora_invocation_tokens": [description["prompt_end"]]}
    write_json(model_folder / FOLDER / "adapter_config.json", config)
    file = model_folder / FOLDER / "adapter_model.safetensors"
    save_file(weights, file, {"format": "pt"})
    set_default_permissions(file)
