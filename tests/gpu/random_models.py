"""The papers' models with random weights, saved as the hub's are, at full size or tiny."""

import json
from dataclasses import dataclass
from functools import partial

import transformers

from tests.tiny_clipseg import save_processor
from trainables import Preparation, seed_everything
from trainables.data.pretrained import quieten
from trainables.vqa.generated import GeneratedVQA, word_tokenizer

CLIPSEG_PARAMETERS = 150_747_746
"""Of CIDAS/clipseg-rd64-refined."""


def save_full_clipseg(folder):
    folder.mkdir()
    save_processor(folder)
    config = transformers.CLIPSegConfig(
        vision_config={"patch_size": 16}, use_complex_transposed_convolution=True
    )
    *words, start, end = json.loads((folder / "vocab.json").read_text())
    words += [f"unused{n}" for n in range(config.text_config.vocab_size - len(words) - 2)]
    vocabulary = {word: number for number, word in enumerate([*words, start, end])}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    seed_everything("random model", "CLIPSeg")
    model = transformers.CLIPSegForImageSegmentation(config)
    assert model.num_parameters() == CLIPSEG_PARAMETERS
    model.save_pretrained(folder)
    return folder


@dataclass(frozen=True, kw_only=True)
class RandomVQA(GeneratedVQA):
    """At full size, its models have the shapes of BiomedCLIP's two towers and of Flan-T5-Base."""

    full_size: bool = False

    def backbone(self, role):
        write = partial(_save_backbone, role, self.full_size)
        return Preparation(f"model/{role}", self.full_size, write)


def _save_backbone(role, full_size, stage, folder):
    quieten()
    seed_everything("random model", role)
    tokenizer = word_tokenizer()
    width, layers, heads = (768, 12, 12) if full_size else (16, 2, 2)
    tower = {
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
    }
    words = {} if full_size else {"vocab_size": len(tokenizer)}
    if role == "vision":
        model = transformers.ViTModel(transformers.ViTConfig(**tower))
        (folder / "preprocessor_config.json").write_text("{}")
    elif role == "referee":
        model = transformers.BertModel(transformers.BertConfig(**tower, **words))
    else:
        sizes = {
            "d_model": width,
            "d_kv": width // heads,
            "d_ff": width * 8 // 3,
            "num_layers": layers,
            "num_heads": heads,
        }
        others = {"feed_forward_proj": "gated-gelu", "decoder_start_token_id": 0}
        config = transformers.T5Config.from_dict(sizes | others | words)
        model = transformers.T5ForConditionalGeneration(config)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
