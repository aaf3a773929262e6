"""A logistic regression on hashed words."""

import zlib

import numpy as np
from torch import nn

from eo_stats.ml.network import Network

WORDS = 256


def word_counts(texts):
    hashes = [[zlib.crc32(word.encode()) % WORDS for word in text.split()] for text in texts]
    return np.array([np.bincount(own, minlength=WORDS) for own in hashes], np.float32)


class BagOfWords(Network):
    learning_rate = 0.05

    def __init__(self, card, pretrained):
        super().__init__(card)
        self.linear = nn.Linear(WORDS, 1)

    def loss(self, counts, targets):
        return nn.functional.binary_cross_entropy_with_logits(self.linear(counts)[:, 0].float(), targets)

    def predict(self, counts):
        return [[probability] for probability in self.linear(counts)[:, 0].float().sigmoid()]


def probabilities(runner, counts):
    return np.array([probability for _, (probability,) in runner.run(enumerate(counts))], float)
