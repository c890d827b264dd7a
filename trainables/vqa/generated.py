"""Five generated tasks about a drawn square, for trying the product without data or a download.

Their tiny frozen models are made on the spot, and saved as the hub's are. The image encoder and the
referee are random. The T5 is taught for a few seconds what a pretrained one brings: to repeat the
answer that its prompt suggests. It sees no image and no item.
"""

import json
import random
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import mode
from typing import Any, ClassVar

from trainables.data.splitting import SPLITS
from trainables.interface import Preparation, Split
from trainables.lazy import Image, torch, transformers
from trainables.settings import setting
from trainables.training.seeding import seed_everything
from trainables.vqa.data.images import ImageRef
from trainables.vqa.data.items import Dataset, Filter, Item
from trainables.vqa.data.source import Source
from trainables.vqa.problem import VQA
from trainables.vqa.settings import Models

ANSWERS = {
    "colour": ["red", "green", "blue", "yellow"],
    "place": ["left", "right", "top", "bottom"],
    "size": ["small", "large"],
    "texture": ["plain", "striped", "dotted"],
    "background": ["black", "grey", "purple"],
}
OPEN = "what is the {topic} ?"
CLOSED = "is the {topic} {answer} ?"
_CENTRES = {"left": (8, 16), "right": (24, 16), "top": (16, 8), "bottom": (16, 24)}
_SIZES: dict[str, Any] = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
_STEPS = 400
"""How long the T5 is taught."""


def _filters() -> dict[str, list[Filter]]:
    return {f"generated_{topic}": [Filter(where={"topic": topic})] for topic in ANSWERS}


@dataclass(frozen=True, kw_only=True)
class GeneratedVQA(VQA):
    disclaimer: ClassVar[str] = "Generated tasks, not real data."
    is_generated: ClassVar[bool] = True

    datasets: dict[str, Source] = setting(
        lambda: {"generated": Source()}, "Only `generated`, which reads no file.", affects=()
    )
    filters: dict[str, list[Filter]] = setting(_filters, "Each task's filters.", affects=())
    train_images: int = setting(240, "Generated training images.", ge=1, affects=())
    scoring_images: int = setting(40, "Validation images, and test images.", ge=1, affects=())

    def read(self, dataset: str) -> Dataset:
        splits: dict[Split, list[Item]] = {}
        for split in SPLITS:
            count = self.train_images if split == "train" else self.scoring_images
            images = [ImageRef(f"generated/{split}/{number}", Path()) for number in range(count)]
            splits[split] = [_ask(dataset, image, topic) for image in images for topic in ANSWERS]
        return Dataset(splits, dict.fromkeys(SPLITS, "generated"), [])

    def image_digest(self, image: ImageRef) -> str:
        return image.id

    def open_image(self, image: ImageRef) -> Image:
        return _draw(_scene(image)) if image.path == Path() else super().open_image(image)

    def backbone(self, role: str) -> Preparation:
        return Preparation(
            f"model/{role}",
            ["generated", self.version],
            partial(_save_tiny_model, role),
            uses_model=True,
        )

    def state_bytes(self) -> int:
        return 1_000_000


def _scene(image: ImageRef) -> dict[str, str]:
    """What an image shows, as the answer to each topic. Its id alone decides."""
    draw = random.Random(image.id).random  # The one method that Python keeps stable.
    return {topic: answers[int(draw() * len(answers))] for topic, answers in ANSWERS.items()}


def _ask(dataset: str, image: ImageRef, topic: str) -> Item:
    id, answer = f"{image.id}#{topic}", _scene(image)[topic]
    question, draw = OPEN.format(topic=topic), random.Random(id).random
    closed = draw() < 0.25
    if closed:
        guess = ANSWERS[topic][int(draw() * 2)]
        question = CLOSED.format(topic=topic, answer=guess)
        answer = "yes" if guess == answer else "no"
    return Item(id, dataset, image, question, (answer,), closed, id, {"topic": (topic,)})


def _draw(scene: dict[str, str]) -> Image:
    from PIL import ImageColor
    from PIL.Image import new

    image = new("RGB", (32, 32), scene["background"])
    x, y = _CENTRES[scene["place"]]
    reach = 4 if scene["size"] == "small" else 8
    for across in range(x - reach, x + reach):
        for down in range(y - reach, y + reach):
            white = {
                "plain": False,
                "striped": down % 2 == 1,
                "dotted": across % 2 == 1 and down % 2 == 1,
            }
            colour = "white" if white[scene["texture"]] else scene["colour"]
            image.putpixel((across, down), ImageColor.getrgb(colour))
    return image


def _save_tiny_model(role: str, stage: object, folder: Path) -> None:
    from trainables.data.pretrained import quieten

    quieten()
    seed_everything("generated", role)
    tokenizer = word_tokenizer()
    model: Any
    if role == "vision":
        config = transformers.ViTConfig(
            **_SIZES, intermediate_size=128, image_size=32, patch_size=8
        )
        model = transformers.ViTModel(config)
        # As large as the patches' own signal, so that a token says where it is.
        torch.nn.init.normal_(model.embeddings.position_embeddings, std=0.1)
        (folder / "preprocessor_config.json").write_text(
            json.dumps({"image_mean": 0.5, "image_std": 0.5})
        )
    elif role == "referee":
        model = transformers.BertModel(
            transformers.BertConfig(**_SIZES, intermediate_size=128, vocab_size=len(tokenizer))
        )
        # The words alone decide how alike two texts are.
        torch.nn.init.normal_(model.embeddings.word_embeddings.weight)
    else:
        model = _taught_t5(tokenizer)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def word_tokenizer() -> Any:
    """A tokenizer that knows each word of the generated questions, answers and prompts."""
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

    from trainables.vqa.language import prompt

    answers = [answer for of_topic in ANSWERS.values() for answer in of_topic]
    text = " ".join([prompt("what is the ?", ["yes", "no"]), *ANSWERS, *answers]).lower()
    splitter = pre_tokenizers.Whitespace()
    words = sorted({word for word, _ in splitter.pre_tokenize_str(text)})
    vocabulary = {word: id for id, word in enumerate(["<pad>", "</s>", "<unk>", *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), splitter
    tokenizer.post_processor = processors.TemplateProcessing(
        "$A </s>", special_tokens=[("</s>", 1)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        pad_token="<pad>",
        eos_token="</s>",
        unk_token="<unk>",
        model_max_length=512,
    )


def _taught_t5(tokenizer: Any) -> Any:
    from trainables.vqa.language import Language, Tokens

    sizes = {"d_model": 64, "d_kv": 16, "d_ff": 128, "num_layers": 1, "num_heads": 4}
    others = {"vocab_size": len(tokenizer), "dropout_rate": 0, "decoder_start_token_id": 0}
    t5 = transformers.T5ForConditionalGeneration(transformers.T5Config.from_dict(sizes | others))
    language = Language(t5, tokenizer)
    optimiser = torch.optim.AdamW(t5.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, _STEPS)
    for _ in range(_STEPS):
        questions, prompts, answers = zip(*(_lesson() for _ in range(32)), strict=True)
        # An untrained fusion gives about this: the question, blurred. It must not distract.
        with torch.no_grad():
            text, mask = language.encode(
                [f"{Models().instruction} {question}" for question in questions]
            )
        blurred = Tokens(torch.layer_norm(text + torch.randn_like(text) / 2, text.shape[-1:]), mask)
        context = language.context(blurred, language.encode(prompts))
        optimiser.zero_grad()
        language.loss(context, *language.token_ids(answers, 4)).backward()
        optimiser.step()
        schedule.step()
    return t5


def _lesson() -> tuple[str, str, str]:
    """A random question, a prompt that may suggest answers, and the answer to learn."""
    from trainables.vqa.language import prompt

    topic = random.choice(list(ANSWERS))
    form, possible = random.choice([(OPEN, ANSWERS[topic]), (CLOSED, ["yes", "no"])])
    question = form.format(topic=topic, answer=random.choice(ANSWERS[topic]))
    suggested = random.choices(possible, k=random.choice([0, 1, 3, 3]))
    return question, prompt(question, suggested), mode(suggested or [random.choice(possible)])
