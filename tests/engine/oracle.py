"""The torch reference in float64, one row at a time."""

import numpy as np
import torch

from toyfast.reference import Transformer

TOLERANCE = 1e-4


class Oracle:
    def __init__(self, parts):
        self.net = Transformer.from_weights(parts.config, parts.weights).double().requires_grad_(False)

    def run(self, prompt, response=()):
        ids = torch.tensor([[*prompt, *response]])
        return self.net(ids, prompt_lengths=torch.tensor([len(prompt)]))[0].numpy()

    def residuals(self, row):
        return torch.cat(self.net.residuals(torch.tensor([row]))).numpy()

    def lens(self, row):
        return self.net.read_out(self.net.final_norm(torch.from_numpy(self.residuals(row)))).numpy()

    def response_logprobs(self, prompt, response):
        """[len(response), vocab]: the distribution that each response token came from."""
        logits = torch.from_numpy(self.run(prompt, response))
        return logits.log_softmax(-1)[len(prompt) - 1 : -1].numpy()

    def assert_greedy(self, prompt, tokens):
        """Each token is the reference's choice, or within the tolerance of it."""
        logprobs = self.response_logprobs(prompt, tokens)
        gaps = logprobs.max(-1) - logprobs[np.arange(len(tokens)), tokens]
        assert gaps.max() <= TOLERANCE, f"not a near-tie: gaps {gaps} after {prompt}"


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCE)
