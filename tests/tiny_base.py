"""A tiny vision-language model of SmolVLM's family, with random weights."""

import torch
import transformers as t
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

SPECIAL = ["<pad>", "<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
TEMPLATE = (
    "{% for turn in messages %}{{ turn.role }}:{% for part in turn.content %}"
    "{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}<end_of_utterance>{% endfor %}"
    "{{ 'answer:' if add_generation_prompt }}"
)


def write_tiny_base(folder, sentences=("A red square.", "A blue circle.")):
    pieces = Tokenizer(models.BPE())
    pieces.pre_tokenizer, pieces.decoder = (
        pre_tokenizers.ByteLevel(add_prefix_space=False),
        decoders.ByteLevel(),
    )
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=400, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    pieces.train_from_iterator([f" {sentence}" for sentence in sentences], trainer)
    tokenizer = t.PreTrainedTokenizerFast(tokenizer_object=pieces, pad_token="<pad>")
    pictures = t.Idefics3ImageProcessor(size={"longest_edge": 32}, max_image_size={"longest_edge": 32})
    t.Idefics3Processor(pictures, tokenizer, image_seq_len=4, chat_template=TEMPLATE).save_pretrained(folder)
    layers = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 4, "initializer_range": 0.2}
    config = t.Idefics3Config(
        vision_config=layers | {"num_hidden_layers": 1, "image_size": 32, "patch_size": 8},
        text_config=layers
        | {
            "model_type": "llama",
            "num_hidden_layers": 2,
            "num_key_value_heads": 2,
            "vocab_size": len(tokenizer),
        },
        scale_factor=2,
        image_token_id=SPECIAL.index("<image>"),
        pad_token_id=0,
        initializer_range=0.2,
    )
    torch.manual_seed(0)
    t.Idefics3ForConditionalGeneration(config).save_pretrained(folder)
    return folder


def library_inputs(folder, photo, answer="", prompt="Give a brief caption."):
    """Return what transformers' own processor gives the model for a photograph, a prompt and an answer."""
    processor = t.AutoProcessor.from_pretrained(folder)
    turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}
    text = processor.apply_chat_template([turn], add_generation_prompt=True) + answer
    return processor(text=text, images=[photo], do_image_splitting=False, return_tensors="pt")
