"""Small judges, each with the call that scores one pair where that is not module(ids)."""

import torch
from torch import nn

from tests.loaders.traced.language_models import CONTEXT, HEADS, VOCAB, WIDTH, NanoBlock, masked_attention

PAD, CLS, SEP, EOS = 0, 1, 2, 3


def encoder(**options):
    layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 24, batch_first=True, **options)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=not options.get("norm_first"))


class Embedded(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCAB, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.segments = nn.Embedding(2, WIDTH)
        self.norm, self.score = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 1)

    def embed(self, ids):
        return self.tokens(ids) + self.positions.weight[: ids.shape[1]]

    def call(self, prompt, response):
        return self(torch.tensor([prompt + response]))


class LastToken(Embedded):
    """Causal, with a score at each position, read at the last one that is not padding."""

    def __init__(self):
        super().__init__()
        self.block = NanoBlock(True, masked_attention, nn.SiLU())

    def forward(self, ids):
        scores = self.score(self.norm(self.block(self.embed(ids)))).squeeze(-1)
        return scores[torch.arange(len(ids)), (ids != PAD).sum(1) - 1]


class FirstEnd(LastToken):
    """Read at the first end token."""

    def forward(self, ids):
        hidden = self.block(self.embed(ids))
        place = (ids == EOS).float().argmax(1)
        return self.score(self.norm(hidden.gather(1, place[:, None, None].expand(-1, 1, WIDTH))))


class MaskedMean(Embedded):
    """nn.TransformerEncoder on its fast path, with a required mask and an MLP head."""

    def __init__(self):
        super().__init__()
        self.encoder = encoder(activation="gelu")
        self.head = nn.Sequential(self.norm, nn.Linear(WIDTH, 9), nn.GELU(), nn.Dropout(), nn.Linear(9, 1))

    def forward(self, ids, pad_mask):
        hidden = self.encoder(self.embed(ids), src_key_padding_mask=pad_mask)
        keep = (~pad_mask).unsqueeze(-1).float()
        return self.head((hidden * keep).sum(1) / keep.sum(1).clamp(min=1))

    def call(self, prompt, response):
        ids = torch.tensor([prompt + response])
        return self(ids, ids == PAD)


class Bert(Embedded):
    """The call adds [CLS] and [SEP], pads to a fixed length, and rescales the score in Python."""

    def __init__(self):
        super().__init__()
        self.encoder, self.pooler, self.labels = encoder(), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 2)

    def forward(self, ids, types):
        hidden = self.encoder(
            self.norm(self.embed(ids) + self.segments(types)), src_key_padding_mask=ids == PAD
        )
        return self.labels(self.pooler(hidden[:, 0]).tanh())

    def call(self, prompt, response):
        ids = [CLS, *prompt, SEP, *response, SEP][:CONTEXT]
        types = [0] * (len(prompt) + 2) + [1] * CONTEXT
        bad, good = self(torch.tensor([ids + [PAD] * (CONTEXT - len(ids))]), torch.tensor([types[:CONTEXT]]))[
            0
        ].tolist()
        return 3 * (good - bad) + 0.5


class PerSegment(Embedded):
    """Positions start again after the separator, and the score is the mean over what follows it."""

    def __init__(self):
        super().__init__()
        self.encoder = encoder(norm_first=True)

    def start(self, ids):
        return (ids == SEP).long().argmax(1, keepdim=True) + 1

    def forward(self, ids):
        steps, start = torch.arange(ids.shape[1])[None], self.start(ids)
        second = steps >= start
        x = self.tokens(ids) + self.segments(second.long()) + self.positions(steps - start * second)
        scores = self.score(self.norm(self.encoder(x)))[..., 0]
        return (scores * second).sum(1) / second.sum(1)


class TwoBlocks(Embedded):
    """Prompt and response are padded and embedded apart, after a learned vector that is then read."""

    def __init__(self):
        super().__init__()
        self.encoder, self.summary = encoder(norm_first=True), nn.Parameter(torch.zeros(1, 1, WIDTH))

    def forward(self, prompt, response):
        halves = [self.embed(ids) + self.segments.weight[side] for side, ids in enumerate((prompt, response))]
        padding = torch.cat([torch.zeros(1, 1).bool(), prompt == PAD, response == PAD], 1)
        hidden = self.encoder(torch.cat([self.summary, *halves], 1), src_key_padding_mask=padding)
        return torch.sigmoid(self.score(hidden[:, 0]))

    def call(self, prompt, response):
        rows = torch.zeros(2, 1, 10, dtype=torch.long)
        rows[0, 0, : len(prompt)], rows[1, 0, : len(response)] = torch.tensor(prompt), torch.tensor(response)
        return self(*rows).item()
