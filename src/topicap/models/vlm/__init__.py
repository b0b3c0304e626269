"""Pretrained vision-language models as captioners.

    family.py    the interface that describes a family of models
    idefics3.py  all that is particular to SmolVLM's family
    base.py      loading a model of any family, and its vision encoder as a backbone
    decoder.py   its language model as a decoder, tuned with LoRA

To add a family, write a file like idefics3.py and list its class in `FAMILIES` in base.py. If its
language model has another name in transformers, inference/peft_adapter.py needs that name too.
Importing base.py or decoder.py imports transformers, which takes seconds.
"""
