"""The frozen T5: its encoder (eq. 2), its decoder's loss (eq. 16) and beam search (§3.4.2)."""

import hashlib
import math
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from trainables.data.pretrained import load_pretrained, masked_mean
from trainables.settings import InputError
from trainables.vqa.decoder import Decoder

MAX_CACHED_BATCHES = 200_000
"""How many batches of answers a worker caches, at a few hundred bytes each."""
MAX_PROMPT_BYTES = 512 * 2**20
"""How much of the latest prompts' encodings a worker on a CPU keeps."""


class Tokens(NamedTuple):
    """A padded batch of sequences of vectors. The mask is true where there is a token."""

    vectors: Tensor
    mask: Tensor


def padded(sequences: Sequence[Tensor]) -> Tokens:
    """Sequences of vectors, of any lengths, as one batch."""
    masks = [sequence.new_ones(len(sequence), dtype=torch.bool) for sequence in sequences]
    return Tokens(
        pad_sequence(list(sequences), batch_first=True), pad_sequence(masks, batch_first=True)
    )


def prompt(question: str, retrieved: Sequence[str]) -> str:
    """The augmented prompt of §3.3.2. The question is first, so that it is never cut off."""
    if not retrieved:
        return f"Question: {question} Answer:"
    return f"Question: {question} Similar cases were answered: {'; '.join(retrieved)}. Answer:"


class Language:
    """A T5 and its tokenizer."""

    def __init__(self, t5: Any, tokenizer: Any) -> None:
        self.t5, self.tokenizer = t5, tokenizer
        self._batches: dict[bytes, list[Any]] = {}
        self._prompts: OrderedDict[tuple[int, ...], Tensor] = OrderedDict()
        self._prompt_bytes = 0

    def token_ids(self, texts: Sequence[str], max_tokens: int = 512) -> tuple[Tensor, Tensor]:
        batch = self.tokenizer(
            list(texts), padding=True, truncation=True, max_length=max_tokens, return_tensors="pt"
        ).to(self.t5.device)
        return batch.input_ids, batch.attention_mask.bool()

    def encode(self, texts: Sequence[str]) -> Tokens:
        return self.encode_ids(*self.token_ids(texts))

    def encode_ids(self, ids: Tensor, mask: Tensor) -> Tokens:
        return Tokens(self.t5.encoder(ids, mask).last_hidden_state, mask)

    def encode_prompts(self, ids: Tensor, mask: Tensor) -> Tokens:
        """Prompts recur across epochs, trials and states, so on a CPU their encodings are kept.

        Each is encoded alone there. That is as fast as a padded batch, and its bits then do not
        depend on which others were new.
        """
        if ids.device.type != "cpu":
            return self.encode_ids(ids, mask)
        return padded([self._encode_prompt(row[kept]) for row, kept in zip(ids, mask, strict=True)])

    def _encode_prompt(self, ids: Tensor) -> Tensor:
        key = tuple(ids.tolist())
        if key not in self._prompts:
            self._prompts[key] = self.t5.encoder(ids[None]).last_hidden_state[0]
            self._prompt_bytes += self._prompts[key].nbytes
        self._prompts.move_to_end(key)
        while self._prompt_bytes > MAX_PROMPT_BYTES and len(self._prompts) > 1:
            self._prompt_bytes -= self._prompts.popitem(last=False)[1].nbytes
        return self._prompts[key]

    def context(self, fused: Tokens, prompts: Tokens) -> Tokens:
        """What the decoder attends to: the fused features, then the encoded prompt."""
        # Fused features leave a layer norm, many times larger than what the frozen decoder was
        # trained on, and would drown the prompt. So they are brought to the prompt's own scale.
        scale = masked_mean(prompts.vectors.square(), prompts.mask).mean(1).sqrt()
        scaled = (fused.vectors * scale[:, None, None]).to(self.t5.dtype)
        return Tokens(
            torch.cat([scaled, prompts.vectors], 1), torch.cat([fused.mask, prompts.mask], 1)
        )

    def loss(self, context: Tokens, answers: Tensor, mask: Tensor) -> Tensor:
        """Eq. 16: summed over an answer's tokens, averaged over the batch."""
        return -self._log_likelihoods(context, answers, mask).mean()

    def _log_likelihoods(self, context: Tokens, answers: Tensor, mask: Tensor) -> Tensor:
        previous = F.pad(answers[:, :-1], (1, 0), value=self.t5.config.decoder_start_token_id)
        rows = mask.nonzero()[:, 0]
        sees = (rows[:, None] == rows).tril()
        logits = Decoder(self.t5, *context).logits(previous[mask], rows, sees)
        losses = F.cross_entropy(logits, answers[mask], reduction="none")
        is_own = rows == torch.arange(len(mask), device=mask.device)[:, None]
        return -(losses * is_own).sum(1)

    def answer(
        self, fused: Sequence[Tensor], prompts: Sequence[str], beams: int, max_tokens: int
    ) -> list[str]:
        """Generate from each question's fused features and prompt."""
        generate = partial(self.generate, beams=beams, max_tokens=max_tokens)
        return self._cached(fused, prompts, generate, beams, max_tokens)

    def log_likelihoods(
        self, fused: Sequence[Tensor], prompts: Sequence[str], truth: Sequence[str], max_tokens: int
    ) -> list[float]:
        """The log-probability of each true answer, in nats."""

        def measure(context: Tokens) -> list[float]:
            return self._log_likelihoods(context, *self.token_ids(truth, max_tokens)).tolist()

        return self._cached(fused, prompts, measure, truth, max_tokens)

    def _cached(
        self,
        fused: Sequence[Tensor],
        prompts: Sequence[str],
        compute: Callable[[Tokens], list[Any]],
        *other_inputs: object,
    ) -> list[Any]:
        """What `compute` makes of a batch's context, now or earlier.

        Only a whole batch is cached. A result's last bits depend on the rest of its batch, so
        computing just the new questions would make a score depend on what the worker did before.
        """
        asked = hashlib.sha256(repr([prompts, other_inputs, *map(len, fused)]).encode())
        asked.update(torch.cat([*fused]).float().cpu().numpy().tobytes())
        key = asked.digest()
        if key not in self._batches:
            if len(self._batches) >= MAX_CACHED_BATCHES:
                self._batches.clear()
            encoded = self.encode_prompts(*self.token_ids(prompts))
            self._batches[key] = compute(self.context(padded(fused), encoded))
        return self._batches[key]

    def generate(self, context: Tokens, beams: int, max_tokens: int) -> list[str]:
        """For each row, the most probable answer that beam search finds.

        An answer with over half of the probability leads at every step, so any beam finds it. Most
        answers are such, and a greedy search for them comes first, as it is several times cheaper.
        """
        rows = range(len(context.mask))
        best = self._search(context, rows, 1, max_tokens, math.log(0.5)) if beams > 1 else {}
        best |= self._search(context, [row for row in rows if row not in best], beams, max_tokens)
        if len(best) < len(rows):
            raise FloatingPointError("the answers' probabilities became NaN; try a lower train.lr")
        return self.tokenizer.batch_decode(
            [list(best[row].tokens) for row in rows], skip_special_tokens=True
        )

    def _search(
        self,
        context: Tokens,
        rows: Sequence[int],
        beams: int,
        max_tokens: int,
        floor: float = -math.inf,
    ) -> dict[int, "_Hypothesis"]:
        """Beam search, for the rows that have an answer with a log-probability above `floor`.

        `transformers`' own search runs every row until the slowest ends. Here a hypothesis is
        dropped once a finished one is more probable, which cannot change the result, because a
        longer hypothesis is never more probable. Most answers then take two or three steps.
        """
        config, device = self.t5.config, self.t5.device
        live = [
            _Hypothesis(0.0, row, at, (config.decoder_start_token_id,))
            for at, row in enumerate(rows)
        ]
        best: dict[int, _Hypothesis] = {}
        decoder = Decoder(self.t5, *context)
        sees = torch.zeros(len(live), 0, dtype=torch.bool, device=device)
        while live:
            steps = [(beam.tokens[-1], beam.row, beam.parent) for beam in live]
            ids, of_rows, parents = torch.tensor(steps, device=device).T
            itself = torch.eye(len(live), dtype=torch.bool, device=device)
            sees = torch.cat([sees[parents], itself], 1)
            top = decoder.logits(ids, of_rows, sees).log_softmax(-1).topk(beams)
            candidates: dict[int, list[_Hypothesis]] = defaultdict(list)
            continuations = zip(live, top.values.tolist(), top.indices.tolist(), strict=True)
            for parent, (beam, scores, tokens) in enumerate(continuations):
                candidates[beam.row] += [
                    _Hypothesis(beam.score + score, beam.row, parent, (*beam.tokens, token))
                    for score, token in zip(scores, tokens, strict=True)
                ]
            live = []
            for row, found in candidates.items():
                for beam in sorted(found, reverse=True)[:beams]:
                    if not beam.score > (best[row].score if row in best else floor):
                        break
                    if beam.tokens[-1] == config.eos_token_id or len(beam.tokens) > max_tokens:
                        best[row] = beam
                    else:
                        live.append(beam)
        return best


class _Hypothesis(NamedTuple):
    """A partial answer to the question in `row`, with its log-probability."""

    score: float
    row: int
    parent: int
    """Its place among the hypotheses of the step before."""
    tokens: tuple[int, ...]


@lru_cache(maxsize=1)
def load_language(folder: Path, device: str, precision: str) -> Language:
    """Loaded once a process: a preparation's folder never changes, and nor does the model."""
    from transformers import AutoConfig, AutoTokenizer, T5ForConditionalGeneration

    kind = AutoConfig.from_pretrained(folder).model_type
    if kind != "t5":
        raise InputError(f"model.language must be a T5 or a Flan-T5, not a '{kind}' model.")
    t5 = load_pretrained(
        T5ForConditionalGeneration,
        folder,
        dtype=getattr(torch, precision),
        attn_implementation="eager",
    )
    return Language(t5.to(device), AutoTokenizer.from_pretrained(folder))
