"""Pretrained vision-language models as captioners.

    checkpoint.py  reading a model's files
    siglip.py      a vision encoder
    llama.py       a language model with LoRA adapters
    family.py      the interface that describes a family of models
    idefics3.py    how SmolVLM's family joins the two networks
    base.py        opening a model of any family, and its vision encoder as a backbone
    decoder.py     its language model as a decoder

To add a family, write a file like idefics3.py and list its class in `FAMILIES` in base.py. If its
language model has another name in transformers, inference/peft_adapter.py needs that name too.
"""
